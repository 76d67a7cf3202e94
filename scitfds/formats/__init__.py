"""Files to NumPy."""
