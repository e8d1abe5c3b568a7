"""The sections of a report, as format-independent blocks."""
