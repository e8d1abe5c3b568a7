"""The environment that a controller acts on: runs, episodes, tools and reviews."""
