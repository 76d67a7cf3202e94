"""What is there: features, size, series, origins and identity. It knows nothing of frameworks."""
