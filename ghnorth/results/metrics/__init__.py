"""Metrics and time series of a single run."""
