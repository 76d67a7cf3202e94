"""A stored dataset: its files, and the bytes in them."""
