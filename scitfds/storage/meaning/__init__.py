"""What a feature's numbers mean, and whether two sources or datasets agree on it."""
