"""Faults, announced events and their notes."""
