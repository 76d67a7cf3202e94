"""Labelled images from folders, archives and HDF5 files."""
