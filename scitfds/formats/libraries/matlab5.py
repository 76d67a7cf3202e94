"""MATLAB's files from version 5 to 7, by SciPy, in the terms of version 7.3."""

import contextlib
import dataclasses
import functools
import math
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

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
_FEW_VALUES = 64
_Header = tuple[str, tuple[int, ...], str]  # a variable's name, shape and class
_Values = dict[str, np.ndarray]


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
    workspace, values, objects = _Workspace(), _Values(), []
    with open(path, "rb") as file:
        parts: list[tuple[str, BinaryIO, list[_Header] | None]] = [("", file, _headers(file))]
        if parts[0][2] is None:  # each object must be read apart
            apart = scipy.io.matlab.varmats_from_mat(file)
            parts = [(name, one, _headers(one)) for name, one in apart if name]
        listed = (header for *_, headers in parts for header in headers or ())
        sizes = (math.prod(shape) * _width(kind) for _, shape, kind in listed if kind != "sparse")
        check_fits(path, "it", sum(sizes), _AS_7_3)
        for name, stored, headers in parts:
            if headers is not None:
                values |= _in_their_classes(functools.partial(load, stored), headers)
            else:
                value = load(stored)[name]
                objects.append((text(value[0][0]) if name == _OBJECT else name, value))
    for name, value in (*sorted(values.items()), *objects):
        workspace.add((name,), value)
    return workspace, workspace.nbytes


def _headers(stored: BinaryIO) -> list[_Header] | None:
    try:
        listed = scipy.io.whosmat(stored, chars_as_strings=False)
    except TypeError:  # SciPy cannot list a `string`, a `table` or another object of a class
        return None
    return [header for header in listed if header[0] != "__function_workspace__"]


def _in_their_classes(load: Callable[..., _Values], headers: Sequence[_Header]) -> _Values:
    """MATLAB stores whole doubles as integers. `mat_dtype` undoes that, but is real only."""
    kinds = {name: kind for name, _, kind in headers}
    found = {name: value for name, value in load().items() if name in kinds}
    for name, kind in kinds.items():
        if isinstance(value := found[name], str):
            raise ValueError(f"'{name}': {value}")
        if kind in (*matlab.NUMBERS, "logical") and value.dtype.kind != "c":
            found[name] = value.astype(bool if kind == "logical" else kind, copy=False)
    if nested := [name for name, kind in kinds.items() if kind in ("cell", "struct")]:
        warnings.filterwarnings("ignore", "Casting complex", module=r"scipy\.io\.matlab")
        typed = load(mat_dtype=True, variable_names=nested)
        found |= {name: _with_imaginary_parts(typed[name], found[name]) for name in nested}
    return found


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
    yield MatlabFile(path)


@dataclasses.dataclass(frozen=True, eq=False)
class _Few:
    """An `Array.key` that has its values, so that no label or note has its file decoded again."""

    values: np.ndarray


class MatlabFile(LibraryFile):
    def __init__(self, path: Path) -> None:
        self._path = path

    @functools.cached_property
    def _workspace(self) -> _Workspace:
        return held(self._path, _load)

    def describe(self, contents: Contents) -> None:
        contents.attributes.update(self._workspace.attributes)
        for path, (values, element, is_matrix) in self._workspace.variables.items():
            facts = {"column_major": is_matrix, "is_streamed": True}
            is_few = values.size <= _FEW_VALUES and not (element.sequence or element.unusable)
            key = _Few(values.copy()) if is_few else path
            add(contents, path, key, values.shape, (element,), {}, **facts)
        mark_objects(contents)

    def read(self, key: Hashable, ranges: Sequence[slice]) -> np.ndarray:
        found = key if isinstance(key, _Few) else self._workspace.variables[cast(KeyPath, key)]
        return copied(found.values, ranges)
