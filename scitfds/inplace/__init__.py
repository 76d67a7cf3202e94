"""Source files as a dataset, read where they lie."""
