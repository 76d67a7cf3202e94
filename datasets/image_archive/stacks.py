"""Finding images and their labels in an HDF5 file: pixel arrays, or encoded images in rows."""

import dataclasses
import posixpath
import re
from collections.abc import Callable, Hashable, Mapping, Sequence, Set
from pathlib import Path

import h5py
import numpy as np

from scitfds.errors import SourceError
from scitfds.formats.contents import Array, Contents
from scitfds.formats.exact import InexactError, cast_exactly
from scitfds.formats.hdf5 import blocks as hdf5_blocks
from scitfds.formats.hdf5 import checks
from scitfds.formats.hdf5 import files as hdf5
from scitfds.formats.hdf5.format import Hdf5
from scitfds.formats.parts import Field, Sources
from scitfds.planning.propose.images import may_hold_files
from scitfds.planning.propose.metadata import LABEL, is_called_a_list, is_name_list
from scitfds.planning.read.images import files_in
from scitfds.planning.split_names import split_in, split_named
from scitfds.storage.meaning.description import CLASS_LIST
from scitfds.support.nests import KeyPath, joined

from . import images
from .config import UNLABELLED, Classes, Config
from .containers import printable

MAX_CLASSES = 1_000_000

_IMAGE_WORDS = {"image", "images", "img", "imgs", "features", "x", "data", "pixels"}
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
    (contents,) = Hdf5().describe([path], {})
    arrays = {joined(a.path): a for a in sorted(contents.arrays, key=lambda a: a.path) if a.ndim}
    with hdf5.open_file(path) as file:
        for key, problem in ((joined(at), one) for at, one in contents.problems.items()):
            may_be_needed = not config.image_key or (
                not config.label_key and _is_label(_words(key))
            )
            array = file.get(key) if may_be_needed else None
            if isinstance(array, h5py.Dataset) and array.shape and not array.dtype.names:
                remedy = "Mend the file, or name other arrays with image_key and label_key."
                raise SourceError(path, problem.args[1], remedy)
        keys = _image_keys(file, contents, arrays, config.image_key)
        relative, stacks = sources.relative(path), []
        for key in keys:
            name = printable(relative if len(keys) == 1 else f"{relative}:{key}")
            split, count = _split_of(f"{relative}/{key}"), len(checks.require(file, key))
            label_key = config.label_key or _label_key(path, arrays, key)
            if label_key:
                flat = checks.require(file, label_key).ndim == 1
                checks.require(file, label_key, (count,) if flat else (count, 1), "biufSO")
            classes = _class_names(contents, arrays[key].path[:-1])
            stack = Stack(path, key, name, split, count, label_key, classes, contents.synthetic)
            stacks.append(_with_pixels(stack, file[key], arrays[key], config.channels_first))
        return stacks


def _split_of(path: str) -> str:
    marks = (split_in(step, whole_words=True) for step in reversed(path.split("/")))
    return next(filter(None, marks), "train")


def _image_keys(
    file: h5py.File, contents: Contents, arrays: Mapping[str, Array], given: str | None
) -> list[str]:
    if given:
        checks.require(file, key := given.strip("/"))
        if key not in arrays or not _holds_images(contents, arrays[key]):
            cause = f"'{key}' holds neither pixels nor encoded images"
            raise SourceError(contents.path, cause, "Check the option image_key.")
        return [key]
    candidates = [key for key, array in arrays.items() if _holds_images(contents, array)]
    homes = dict.fromkeys(map(_home, candidates))
    groups = ([key for key in candidates if _home(key) == home] for home in homes)
    chosen: dict[Hashable, str] = {}
    for key in (_choose(contents.path, some, _is_image, "image_key") for some in groups):
        chosen.setdefault((arrays[key].identity, _split_of(key)), key)  # links make no more images
    return [*chosen.values()]


def _home(key: str) -> tuple[str, str | None]:
    """Images and labels belong together if they share a group, and a split in their names."""
    group, name = posixpath.split(key)
    group = posixpath.dirname(group) if split_named(name) else group
    return group, split_in(name, whole_words=True)


def _stored_shape(array: Array) -> tuple[int, ...]:
    return array.shape[::-1] if array.column_major else array.shape


def _kind(array: Array) -> str:
    """NumPy's, for an array of plain values."""
    element, *others = array.elements
    return "V" if others or element.steps or element.shape else element.dtype.kind


def _is_pixels(array: Array) -> bool:
    # (N, M, 3) is one colour image or a set of point clouds, not images three pixels wide.
    shaped = array.ndim == 4 or (array.ndim == 3 and _stored_shape(array)[2] != 3)
    return shaped and _kind(array) in "biuf"


def _holds_images(contents: Contents, array: Array) -> bool:
    element = array.elements[0]
    row = Field(element.dtype, element.sequence or ())
    if array.ndim != 1 or element.path or element.shape or not may_hold_files(row):
        return _is_pixels(array)
    with contents.open() as reader:
        (rows,) = reader.read(array, slice(0, min(array.length, _ROWS_TO_SNIFF)))
    return any(map(images.starts_like_image, files_in(rows)))


def _words(key: str) -> set[str]:
    """Those of the last name that is more than a split: `labels` in `labels/train`."""
    name = next((name for name in reversed(key.split("/")) if not split_named(name)), "")
    return set(re.findall(r"[a-z]+", name.lower()))


def _is_image(words: Set[str]) -> bool:
    return bool(words & _IMAGE_WORDS)


def _is_label(words: Set[str]) -> bool:
    return any(map(LABEL.fullmatch, words))


def _choose(path: Path, keys: list[str], fits: Callable[[Set[str]], bool], option: str) -> str:
    """One with a word that `fits`, and at best with no other."""
    likely = [key for key in keys if fits(_words(key))] or keys
    likely = [key for key in likely if all(fits({word}) for word in _words(key))] or likely
    if len(likely) > 1:
        cause = f"any of {', '.join(likely[:6])} could be the {option.removesuffix('_key')}s"
        remedy = f"""Choose one with --config '{{"name": "mine", "{option}": "..."}}'."""
        raise SourceError(path, cause, remedy)
    return likely[0]


def _label_key(path: Path, arrays: Mapping[str, Array], image_key: str) -> str | None:
    beside = {k: a for k, a in arrays.items() if k != image_key and _home(k) == _home(image_key)}
    count = _stored_shape(arrays[image_key])[0]
    named = [k for k, a in beside.items() if _is_label(_words(k))]
    named = [key for key in named if not is_called_a_list(beside[key].path[-1])]
    fitting = [k for k, a in beside.items() if _stored_shape(a) in ((count,), (count, 1))]
    integers = [key for key in fitting if _kind(beside[key]) in "iu"]
    # One that is named as labels but does not fit is refused later, not passed over.
    keys = [key for key in named if key in fitting] or named or integers
    return _choose(path, keys, _is_label, "label_key") if keys else None


def _with_pixels(
    stack: Stack, array: h5py.Dataset, listed: Array, channels_first: bool | None
) -> Stack:
    if not _is_pixels(listed):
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


def _class_names(contents: Contents, group: KeyPath) -> tuple[str, ...] | None:
    lists = [a for a in contents.arrays if a.ndim == 1 and is_name_list(a, strictly=True)]
    lists = [array for array in lists if CLASS_LIST.fullmatch(array.path[-1])]
    for array in (array for home in (group, ()) for array in lists if array.path[:-1] == home):
        with contents.open() as reader:
            return tuple(_texts(reader.read(array)[0]))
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
