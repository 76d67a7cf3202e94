"""Compiled loops. `tests/transforms/plain.py` has the plain twin of each, in NumPy."""
