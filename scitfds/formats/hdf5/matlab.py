"""MATLAB 7.3 files: reversed axes, text as 16-bit codes, and cells as references."""

import dataclasses
from collections.abc import Iterable, Sequence

import h5py
import numpy as np

from scitfds.formats.attributes import text
from scitfds.formats.contents import TEXT, Element
from scitfds.formats.elements import extract
from scitfds.formats.hdf5.elements import elements_of, read_stored

HIDDEN = ("#refs#", "#subsystem#")
NUMBERS = ("double", "single", *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)))
EMPTY = Element((), TEXT, unusable="it is empty")
MIXED_CELLS = Element((), TEXT, unusable="its MATLAB cells are nested, empty or of several types")
# The shape that MATLAB shows, and the elements.
Described = tuple[tuple[int, ...], tuple[Element, ...]]


def class_of(dataset: h5py.Dataset) -> str:
    """The fields of an array of structs have no class, and are stored as cells are."""
    name = text(dataset.attrs.get("MATLAB_class"))
    return name or ("cell" if h5py.check_ref_dtype(dataset.dtype) else "")


def describe(dataset: h5py.Dataset, name: str) -> Described:
    shape, elements = dataset.shape[::-1], elements_of(dataset.id.get_type())[1]
    if "MATLAB_empty" in dataset.attrs:  # it holds its own shape in place of values
        return shape, (EMPTY,)
    if name == "char":
        return text_shape(shape), (Element((), TEXT),)
    if name == "cell":
        return shape, (
            cell_element(_describe_cell(dataset.file[one]) for one in dataset[...].flat),
        )
    if name == "logical":
        return shape, (Element((), np.dtype(bool)),)
    if name not in NUMBERS:
        return shape, (Element((), TEXT, unusable=f"it is a MATLAB {name} object"),)
    if dataset.dtype.names == ("real", "imag") and elements[0].dtype.kind == "f":
        return shape, (Element((), np.dtype(f"c{2 * elements[0].dtype.itemsize}")),)
    return shape, elements


def text_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Characters make strings along their second axis."""
    rows = (*shape[:1], *shape[2:])
    return () if rows == (1,) else rows


def _describe_cell(cell: h5py.Dataset | h5py.Group) -> Described:
    name = class_of(cell) if isinstance(cell, h5py.Dataset) else "cell"
    return ((), (MIXED_CELLS,)) if name in ("cell", "") else describe(cell, name)


def cell_element(cells: Iterable[Described]) -> Element:
    """Cells that all hold one kind of array are like variable-length rows."""
    first, has_empty = None, False
    lengths: list[int | None] = []
    for shape, (element, *others) in cells:
        if element is EMPTY:
            has_empty = True
            continue
        if first is None:
            first, lengths = element, list(shape)
        if others or element.unusable or element != first or len(shape) != len(lengths):
            return MIXED_CELLS
        lengths = [a if a == b else None for a, b in zip(lengths, shape, strict=True)]
    if first is None or (first.dtype == TEXT and lengths):
        return MIXED_CELLS
    sequence = (None,) * len(lengths) if has_empty else tuple(lengths)
    return dataclasses.replace(first, steps=(None,), sequence=sequence) if lengths else first


def read(dataset: h5py.Dataset, ranges: Sequence[slice], element: Element) -> np.ndarray:
    """`ranges` of the array that `describe` describes."""
    name = class_of(dataset)
    if name == "char":
        rows = [*ranges] or [slice(None)]
        codes = np.moveaxis(read_stored(dataset, [rows[0], slice(None), *rows[1:]][::-1]).T, 1, -1)
        texts = np.empty(codes.shape[:-1], object)
        for place in np.ndindex(texts.shape):
            utf16 = codes[place].astype("<u2").tobytes()
            texts[place] = utf16.decode("utf-16-le", "surrogatepass").encode(errors="surrogatepass")
        return texts if ranges else texts.reshape(())
    values = read_stored(dataset, ranges[::-1]).T
    if name != "cell":
        return values
    cells = np.empty(values.shape, object)
    for place in np.ndindex(values.shape):
        cells[place] = _read_cell(dataset.file[values[place]], element)
    return cells


def _read_cell(cell: h5py.Dataset, element: Element) -> np.ndarray | bytes | None:
    if "MATLAB_empty" in cell.attrs:
        return None if element.sequence else b""
    ranges = [slice(None)] * len(element.sequence or ())
    values = read(cell, ranges, element)
    return extract(values, Element((), element.dtype))[()]
