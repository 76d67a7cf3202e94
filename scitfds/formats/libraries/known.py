"""How each library's files are recognised, which needs no library."""

from scitfds.formats.libraries.adapter import LibraryFormat

TIFF = LibraryFormat(
    "TIFF", "tiff", "tiff", rb"II[*+]\0|MM\0[*+]", (".tif", ".tiff", ".btf", ".tf8", ".svs", ".lsm")
)
# A file of these is one image, as a rule.
OF_IMAGES = [TIFF]
