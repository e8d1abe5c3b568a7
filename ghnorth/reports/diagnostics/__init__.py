"""Trace analysis, with no rendering."""
