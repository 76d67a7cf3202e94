"""Zarr stores of version 2 and 3. Importing `format` does not import zarr."""
