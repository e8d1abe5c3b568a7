"""Parsing of weather files into hourly arrays."""
