"""Presentation of results: terminal output, plots, and the HTML and Markdown reports."""
