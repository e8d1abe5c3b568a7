"""Grading: validation of submissions against an assignment, and the gradebook."""
