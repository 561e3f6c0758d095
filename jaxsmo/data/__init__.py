"""The user's data: checked, scaled, and with its duplicates merged."""
