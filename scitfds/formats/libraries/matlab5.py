"""MATLAB's files from version 5 to 7, by SciPy, in the terms of version 7.3."""

import contextlib
import dataclasses
import functools
import io
import math
import warnings
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import scipy.io
import scipy.sparse

from scitfds.formats.attributes import Attributes, text
from scitfds.formats.base import first_bytes
from scitfds.formats.contents import MAX_DEPTH, TEXT, Contents, Element
from scitfds.formats.elements import elements_in
from scitfds.formats.hdf5 import matlab
from scitfds.formats.libraries.adapter import LibraryFile, add
from scitfds.formats.libraries.held import check_fits, copied, held
from scitfds.formats.objects import mark_objects
from scitfds.support.nests import KeyPath

_AS_7_3 = "Save it again with MATLAB's '-v7.3' option, or from SciPy as HDF5."
_OBJECT = "None"  # as SciPy before 1.18 calls each


class _Variable(NamedTuple):
    values: np.ndarray
    element: Element
    is_matrix: bool = True  # and not a list that is part of a sparse one


@dataclasses.dataclass
class _Workspace:
    variables: dict[KeyPath, _Variable] = dataclasses.field(default_factory=dict)
    attributes: dict[KeyPath, Attributes] = dataclasses.field(default_factory=dict)
    nbytes: int = 0

    def add(self, path: KeyPath, value: np.ndarray) -> None:
        if scipy.sparse.issparse(value):
            self._add_sparse(path, scipy.sparse.csc_array(value))
        elif type(value) is np.ndarray and value.dtype.names and value.size:
            if len(path) > MAX_DEPTH:
                raise ValueError(f"its structs are nested deeper than {MAX_DEPTH}")
            # The fields of an array of structs are as cells.
            for name in sorted(value.dtype.names):
                self.add((*path, name), value[name].item() if value.size == 1 else value[name])
        else:
            self.variables[path] = one = _variable(value)
            cells = one.values.flat if one.element.sequence else ()
            self.nbytes += one.values.nbytes + sum(c.nbytes for c in cells if c is not None)

    def _add_sparse(self, path: KeyPath, matrix: scipy.sparse.csc_array) -> None:
        self.attributes[path] = {"MATLAB_sparse": np.uint64(matrix.shape[0])}
        data = matrix.data.astype(np.float64) if matrix.dtype.kind in "iu" else matrix.data
        parts = data, matrix.indices.astype(np.uint64), matrix.indptr.astype(np.uint64)
        for name, part in zip(("data", "ir", "jc"), parts, strict=True):
            self.variables[(*path, name)] = _Variable(part, elements_in(part.dtype)[0], False)
            self.nbytes += part.nbytes


def _variable(value: np.ndarray) -> _Variable:
    if type(value) is not np.ndarray:
        return _Variable(np.empty(0), Element((), TEXT, unusable="it is a MATLAB object"))
    if not value.size:
        return _Variable(value, matlab.EMPTY)
    if value.dtype.kind == "U":
        rows = np.moveaxis(value, 1, -1)
        texts = np.empty(matlab.text_shape(value.shape), object)
        lines = ("".join(row) for row in rows.reshape(-1, rows.shape[-1]).tolist())
        texts.flat[:] = [line.encode(errors="surrogatepass") for line in lines]
        return _Variable(texts, Element((), TEXT))
    if value.dtype != object:
        return _Variable(value, elements_in(value.dtype)[0])
    if not all(type(cell) is np.ndarray and not cell.dtype.hasobject for cell in value.flat):
        return _Variable(value, matlab.MIXED_CELLS)
    cells = [_variable(cell) for cell in value.flat]
    element = matlab.cell_element((cell.values.shape, (cell.element,)) for cell in cells)
    empty = None if element.sequence else b""
    each = (empty if cell.element is matlab.EMPTY else cell.values[()] for cell in cells)
    return _Variable(np.fromiter(each, object, value.size).reshape(value.shape), element)


def _load(path: Path) -> tuple[_Workspace, int]:
    check_fits(path, "it", path.stat().st_size, _AS_7_3)
    codec = "utf-16-le" if first_bytes(path)[126:128] == b"IM" else "utf-16-be"
    load = functools.partial(scipy.io.loadmat, chars_as_strings=False, uint16_codec=codec)
    with open(path, "rb") as file:
        apart = scipy.io.matlab.varmats_from_mat(file)
    headers = [(name, _header(one), one) for name, one in apart if name]
    listed = [(*header, one) for _, header, one in headers if header]
    sizes = (math.prod(shape) * _width(kind) for _, shape, kind, _ in listed if kind != "sparse")
    check_fits(path, "it", sum(sizes), _AS_7_3)
    workspace = _Workspace()
    for name, _, kind, stored in sorted(listed, key=lambda variable: variable[0]):
        with stored:
            if isinstance(value := load(stored)[name], str):
                raise ValueError(f"'{name}': {value}")
            # MATLAB stores whole doubles as integers. `mat_dtype` undoes that, but is real only.
            if kind in ("cell", "struct"):
                warnings.filterwarnings("ignore", "Casting complex", module=r"scipy\.io\.matlab")
                value = _with_imaginary_parts(load(stored, mat_dtype=True)[name], value)
            elif kind in (*matlab.NUMBERS, "logical") and value.dtype.kind != "c":
                value = value.astype(bool if kind == "logical" else kind, copy=False)
        workspace.add((name,), value)
    for name, value in ((name, load(one)[name]) for name, header, one in headers if not header):
        workspace.add((text(value[0][0]) if name == _OBJECT else name,), value)
    return workspace, workspace.nbytes


def _header(stored: io.BytesIO) -> tuple[str, tuple[int, ...], str] | None:
    """The name, shape and class of a file's one variable."""
    try:
        return scipy.io.whosmat(stored, chars_as_strings=False)[0]
    except TypeError:  # SciPy cannot list a `string`, a `table` or another object of a class
        return None


def _width(kind: str) -> int:
    return np.dtype(kind).itemsize if kind in matlab.NUMBERS else 1


def _with_imaginary_parts(typed: np.ndarray, stored: np.ndarray) -> np.ndarray:
    if type(stored) is not np.ndarray or stored.dtype.kind == "c":
        return stored
    if stored.dtype.hasobject:
        fields = stored.dtype.names or [...]
        for ours, theirs in ((typed[field], stored[field]) for field in fields):
            for place in np.ndindex(ours.shape):
                ours[place] = _with_imaginary_parts(ours[place], theirs[place])
    return typed


@contextlib.contextmanager
def open_file(path: Path) -> Iterator[LibraryFile]:
    yield MatlabFile(held(path, _load))


class MatlabFile(LibraryFile):
    def __init__(self, workspace: _Workspace) -> None:
        self._workspace = workspace

    def describe(self, contents: Contents) -> None:
        contents.attributes.update(self._workspace.attributes)
        for path, (values, element, is_matrix) in self._workspace.variables.items():
            facts = {"column_major": is_matrix, "is_streamed": True}
            add(contents, path, path, values.shape, (element,), {}, **facts)
        mark_objects(contents)

    def read(self, key: Hashable, ranges: Sequence[slice]) -> np.ndarray:
        return copied(self._workspace.variables[cast(KeyPath, key)].values, ranges)
