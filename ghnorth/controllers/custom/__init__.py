"""Loading and running a user's controller, and the bridge to agent frameworks."""
