"""HDF5 reading for people who write a builder."""

from scitfds.formats.hdf5.blocks import read, row_ranges
from scitfds.formats.hdf5.checks import require
from scitfds.formats.hdf5.files import open_file

__all__ = ["open_file", "read", "require", "row_ranges"]
