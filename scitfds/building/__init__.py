"""NumPy to TFDS shards."""
