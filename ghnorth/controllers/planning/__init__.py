"""State estimation and dynamic programming for the planning controllers."""
