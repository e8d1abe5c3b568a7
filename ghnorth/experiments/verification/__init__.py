"""Verifying stored results against a new simulation."""
