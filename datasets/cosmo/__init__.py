"""CosmoFlow universes."""
