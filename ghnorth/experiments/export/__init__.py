"""Exporting stored runs as conversations for fine-tuning."""
