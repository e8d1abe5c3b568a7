"""The gradebook: its entries, CSV file and overview page."""
