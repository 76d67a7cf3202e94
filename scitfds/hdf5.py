"""HDF5 reading for people who write a builder."""

from scitfds.sources.hdf5 import open_file, require
from scitfds.sources.hdf5_blocks import read, row_ranges

__all__ = ["open_file", "read", "require", "row_ranges"]
