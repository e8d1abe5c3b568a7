"""Execution of a student's controller in a subprocess."""
