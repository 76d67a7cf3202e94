"""How each library's files are recognised, which needs no library."""

from scitfds.formats.libraries.adapter import LibraryFormat

# The preamble of a DICOM file often starts as a TIFF does.
_TIFF_START = rb"(?!.{128}DICM)(II[*+]\0|MM\0[*+])"
TIFF = LibraryFormat(
    "TIFF", "tiff", "tiff", _TIFF_START, (".tif", ".tiff", ".btf", ".tf8", ".svs", ".lsm")
)
NIFTI = LibraryFormat(
    "NIfTI", "nifti", "nifti", rb".{344}n\+1\0|.{4}n\+2\0", (".nii",), may_be_gzipped=True
)
FITS = LibraryFormat("FITS", "fits", "fits", rb"SIMPLE *= *T", (".fits", ".fts", ".fz"), True)
PICTURES = LibraryFormat(
    "PNG/JPEG", "pictures", "", rb"\x89PNG\r\n|\xff\xd8\xff", (".png", ".jpg", ".jpeg")
)
# In a folder, these two are taken with HDF5, whose suffixes they have.
NETCDF_3 = LibraryFormat("netCDF-3", "netcdf3", "scipy", rb"CDF[\x01\x02]")
MATLAB_5 = LibraryFormat("MATLAB 5", "matlab5", "scipy", rb"MATLAB 5|.{124}(\0\x01IM|\x01\0MI)")
# A file of these is one image, as a rule.
OF_IMAGES = [TIFF, NIFTI, FITS, PICTURES]
