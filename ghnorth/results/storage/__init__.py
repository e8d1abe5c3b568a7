"""The results directory: its files, journal, tables and migrations."""
