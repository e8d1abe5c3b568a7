"""Weather generation, solar geometry and the forecast."""
