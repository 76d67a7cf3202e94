"""What its values are: from example numbers to arrays. It knows nothing of seeds or ranks."""
