"""The controller types, and their selection, settings and specs."""
