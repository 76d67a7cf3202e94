"""Which comes next: from a step to example numbers. It knows nothing of bytes."""
