"""A loopback server that exposes a run's metered model in OpenAI's chat format."""
