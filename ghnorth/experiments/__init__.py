"""Building, executing, verifying and exporting experiments."""
