"""TFDS shards to batches. Nothing here needs a source file."""
