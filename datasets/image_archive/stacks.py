"""Finding images and their labels in an HDF5 file: pixel arrays, or encoded images in rows."""

import dataclasses
import posixpath
import re
from collections.abc import Sequence
from pathlib import Path

import h5py
import numpy as np

from scitfds.errors import SourceError
from scitfds.formats.contents import REPLACE_IT
from scitfds.formats.exact import InexactError, cast_exactly
from scitfds.formats.hdf5 import blocks as hdf5_blocks
from scitfds.formats.hdf5 import checks
from scitfds.formats.hdf5 import files as hdf5
from scitfds.formats.parts import Sources
from scitfds.planning.split_names import split_in, split_named

from . import images
from .config import UNLABELLED, Classes, Config
from .containers import printable, row_bytes

MAX_CLASSES = 1_000_000

_IMAGE_WORDS = {"image", "images", "img", "imgs", "features", "x", "data", "pixels"}
_LABEL_WORDS = {"label", "labels", "target", "targets", "y", "class", "ans"}
_NAME_LISTS = ("class_names", "label_names", "list_classes")
_ROWS_TO_SNIFF = 8


@dataclasses.dataclass(frozen=True, eq=False)
class Stack:
    """One array of images."""

    path: Path
    key: str
    name: str  # in the names of its images
    split: str
    count: int
    label_key: str | None
    class_names: tuple[str, ...] | None
    synthetic: bool
    # For pixel arrays only: height, width and channels, whichever way they are stored.
    shape: tuple[int, ...] | None = None
    dtype: str = ""
    channels_first: bool = False
    blocks: Sequence[tuple[int, int]] = ()

    @property
    def holds(self) -> str:
        return f"{self.shape[-1]}-channel {self.dtype} pixels" if self.shape else "encoded images"


def find_stacks(sources: Sources, path: Path, config: Config) -> list[Stack]:
    with hdf5.open_file(path) as file:
        arrays = _arrays(file)
        if config.image_key:
            keys = [config.image_key.strip("/")]
            if not _holds_images(checks.require(file, keys[0])):
                cause = f"'{keys[0]}' holds neither pixels nor encoded images"
                raise SourceError(path, cause, "Check the option image_key.")
        else:
            candidates = [key for key, array in arrays.items() if _holds_images(array)]
            homes = dict.fromkeys(map(_home, candidates))
            groups = ([key for key in candidates if _home(key) == home] for home in homes)
            keys = [_choose(path, group, _IMAGE_WORDS, "image_key") for group in groups]
        relative, stacks = sources.relative(path), []
        for key in keys:
            name = printable(relative if len(keys) == 1 else f"{relative}:{key}")
            steps = reversed(f"{relative}/{key}".split("/"))
            marks = (split_in(step, whole_words=True) for step in steps)
            split, count = next(filter(None, marks), "train"), len(checks.require(file, key))
            label_key = config.label_key or _label_key(path, arrays, key)
            if label_key:
                flat = checks.require(file, label_key).ndim == 1
                checks.require(file, label_key, (count,) if flat else (count, 1), "biufSO")
            classes, synthetic = _class_names(file, posixpath.dirname(key)), hdf5.is_synthetic(file)
            stack = Stack(path, key, name, split, count, label_key, classes, synthetic)
            stacks.append(_with_pixels(stack, file[key], config.channels_first))
        return stacks


def _arrays(file: h5py.File) -> dict[str, h5py.Dataset]:
    keys: list[str] = []
    try:
        file.visit_links(keys.append)
        found = {key: file.get(key) for key in keys}
    except (OSError, RuntimeError) as error:
        raise SourceError(file.filename, f"it is damaged ({error})", REPLACE_IT) from error
    return {key: a for key, a in found.items() if isinstance(a, h5py.Dataset) and a.shape}


def _home(key: str) -> tuple[str, str | None]:
    """Images and labels belong together if they share a group, and a split in their names."""
    group, name = posixpath.split(key)
    group = posixpath.dirname(group) if split_named(name) else group
    return group, split_in(name, whole_words=True)


def _is_pixels(array: h5py.Dataset) -> bool:
    # (N, M, 3) is one colour image or a set of point clouds, not images three pixels wide.
    shaped = array.ndim == 4 or (array.ndim == 3 and array.shape[2] != 3)
    return shaped and array.dtype.kind in "biuf" and array.dtype.itemsize <= 8


def _holds_images(array: h5py.Dataset) -> bool:
    if _is_pixels(array):
        return True
    base = h5py.check_vlen_dtype(array.dtype)
    of_bytes = isinstance(base, np.dtype) and base.itemsize == 1
    if array.ndim != 1 or not (of_bytes or array.dtype.kind in "SV") or array.dtype.names:
        return False
    checks.check_readable(array)
    rows = hdf5_blocks.read(array, slice(0, min(len(array), _ROWS_TO_SNIFF)))
    return any(images.starts_like_image(row_bytes(row)) for row in rows)


def _words(key: str) -> set[str]:
    """Those of the last name that is more than a split: `labels` in `labels/train`."""
    name = next((name for name in reversed(key.split("/")) if not split_named(name)), "")
    return set(re.findall(r"[a-z]+", name.lower()))


def _choose(path: Path, keys: list[str], words: set[str], option: str) -> str:
    likely = [key for key in keys if _words(key) & words] or keys
    likely = [key for key in likely if _words(key) <= words] or likely
    if len(likely) > 1:
        cause = f"any of {', '.join(likely[:6])} could be the {option.removesuffix('_key')}s"
        remedy = f"""Choose one with --config '{{"name": "mine", "{option}": "..."}}'."""
        raise SourceError(path, cause, remedy)
    return likely[0]


def _label_key(path: Path, arrays: dict[str, h5py.Dataset], image_key: str) -> str | None:
    others = (k for k in arrays if k != image_key and posixpath.basename(k) not in _NAME_LISTS)
    beside = {key: arrays[key] for key in others if _home(key) == _home(image_key)}
    count = len(arrays[image_key]) if image_key in arrays else 0
    named = [key for key in beside if _words(key) & _LABEL_WORDS]
    fitting = [k for k, a in beside.items() if a.shape in ((count,), (count, 1))]
    integers = [key for key in fitting if beside[key].dtype.kind in "iu"]
    # One that is named as labels but does not fit is refused later, not passed over.
    keys = [key for key in named if key in fitting] or named or integers
    return _choose(path, keys, _LABEL_WORDS, "label_key") if keys else None


def _with_pixels(stack: Stack, array: h5py.Dataset, channels_first: bool | None) -> Stack:
    if not _is_pixels(array):
        return stack
    axes = array.shape[1:] if array.ndim == 4 else (*array.shape[1:], 1)
    first = array.ndim == 4 and (_looks_first(*axes) if channels_first is None else channels_first)
    return dataclasses.replace(
        stack,
        shape=(*axes[1:], axes[0]) if first else axes,
        dtype=array.dtype.name,
        channels_first=first,
        blocks=hdf5_blocks.row_ranges(array),
    )


def _looks_first(first: int, middle: int, last: int) -> bool:
    if first in (1, 3) or last in (1, 3):
        return last not in (1, 3)
    return first < last and first != middle


def _class_names(file: h5py.File, group: str) -> tuple[str, ...] | None:
    for key in (posixpath.join(home, name) for home in (group, "") for name in _NAME_LISTS):
        array = file.get(key)
        if isinstance(array, h5py.Dataset) and h5py.check_string_dtype(array.dtype):
            return tuple(_texts(checks.require(file, key, (None,))[()]))
    return None


def _texts(values: np.ndarray) -> list[str]:
    return [value.decode("utf-8", "backslashreplace") for value in values]


def read_labels(stacks: Sequence[Stack]) -> tuple[Classes, list[np.ndarray]]:
    """The classes of all the stacks, and the labels of each."""
    columns = {stack: _read_labels(stack) for stack in stacks if stack.label_key}
    classes: Classes = 0
    if first := next(iter(columns), None):
        for stack, column in columns.items():
            if (column.dtype, stack.class_names) != (columns[first].dtype, first.class_names):
                cause = f"its labels or class names are not of the same kind as in {first.path}"
                raise SourceError(stack.path, cause, "Build the files apart.")
        if columns[first].dtype == object:
            names = np.unique(np.concatenate(list(columns.values())))
            columns = {stack: np.searchsorted(names, column) for stack, column in columns.items()}
            classes = names.tolist() or 0
        else:
            classes = first.class_names or max(int(c.max(initial=-1)) + 1 for c in columns.values())
    return classes, [columns.get(stack, np.full(stack.count, UNLABELLED)) for stack in stacks]


def _read_labels(stack: Stack) -> np.ndarray:
    """Class numbers, or class names as text."""
    with hdf5.open_file(stack.path) as file:
        array = file[stack.label_key]
        values = hdf5_blocks.read(array, slice(0, stack.count)).reshape(-1)
        if h5py.check_string_dtype(array.dtype):
            return np.array(_texts(values), object)
    remedy = "Choose other labels with the option label_key, or use `scitfds convert`."
    try:
        numbers = cast_exactly(values, np.int64)
    except InexactError as error:
        cause = f"'{stack.label_key}' does not hold class numbers: {error}"
        raise SourceError(stack.path, cause, remedy) from error
    limit = len(stack.class_names) if stack.class_names else MAX_CLASSES
    outside = np.flatnonzero((numbers < -1) | (numbers >= limit))
    if outside.size:
        row = outside[0]
        cause = f"'{stack.label_key}' is {numbers[row]} in row {row}, outside 0 to {limit - 1}"
        raise SourceError(stack.path, cause, remedy)
    return numbers
