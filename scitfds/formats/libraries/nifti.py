"""NIfTI-1 and NIfTI-2 in one file, by nibabel."""

import contextlib
import io
import math
from collections.abc import Iterator
from pathlib import Path

import nibabel
import numpy as np
from isal import igzip

from scitfds.formats.attributes import Attributes, text
from scitfds.formats.base import is_gzipped
from scitfds.formats.contents import Contents
from scitfds.formats.libraries.adapter import IMAGE, LibraryFile, add, image_axes
from scitfds.formats.libraries.placed import Place

_AXES = "xyztuvw"
_CIFTI = range(3000, 3100)
_NOTES = ("descrip", "aux_file", "intent_name")
_CODES = ("sform_code", "qform_code", "intent_code")


@contextlib.contextmanager
def open_file(path: Path) -> Iterator[LibraryFile]:
    yield NiftiFile(path)


class NiftiFile(LibraryFile):
    def __init__(self, path: Path) -> None:
        self._is_gzipped = is_gzipped(path)
        with (igzip.open if self._is_gzipped else io.open)(path, "rb") as file:
            block = file.read(nibabel.Nifti2Header.sizeof_hdr + 1)
        kind = nibabel.Nifti2Header if block[4:7] == b"n+2" else nibabel.Nifti1Header
        self._header = kind(block[: kind.sizeof_hdr])
        self._is_extended = any(block[kind.sizeof_hdr :][:1])

    def describe(self, contents: Contents) -> None:
        header = self._header
        shape, dtype = header.get_data_shape(), header.get_data_dtype()
        if (offset := header.get_data_offset()) < header.sizeof_hdr or not dtype.itemsize:
            raise ValueError("its header gives no place or no type for the values")
        if int(header["intent_code"]) in _CIFTI:  # whose matrix follows four unused axes
            shape, facts = shape[4:], image_axes(())
        else:
            facts = image_axes(_AXES[: len(shape)])
        if self._is_extended and offset > header.single_vox_offset:
            contents.skipped[("extensions",)] = "they are other programs' additions to the header"
        end = offset + math.prod(shape) * dtype.itemsize
        place = Place(offset, fortran_order=True, gzipped=end if self._is_gzipped else 0)
        add(contents, IMAGE, place, shape, dtype, self._attributes(), **facts)

    def _attributes(self) -> Attributes:
        header = self._header
        said: Attributes = {"affine": header.get_best_affine()}
        said["zooms"] = np.array(header.get_zooms(), np.float64)
        with contextlib.suppress(KeyError):  # a code that the standard lacks
            said["xyz_unit"], said["t_unit"] = header.get_xyzt_units()
        said |= {name: text(header[name]) for name in _NOTES}
        said |= {name: int(header[name]) for name in _CODES}
        if said["intent_code"]:  # such as the degrees of freedom of a test
            said["intent_p"] = np.array([header[f"intent_p{n}"] for n in "123"], np.float64)
        if header["dim"][0] > 3:
            said["toffset"] = float(header["toffset"])
        slope, intercept = header.get_slope_inter()
        if slope is not None and (slope, intercept) != (1, 0):
            said |= {"scale_factor": np.float64(slope), "add_offset": np.float64(intercept or 0)}
        return said
