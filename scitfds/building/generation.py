"""What a builder yields for a part, as columns that are checked against its features."""

import contextlib
import copy
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeVar, cast

import numpy as np
import tensorflow_datasets as tfds

from scitfds.building.buildable import Buildable
from scitfds.errors import SourceError, reading
from scitfds.formats.exact import InexactError, cast_exactly
from scitfds.formats.parts import Key, Keyed, Part, Rows
from scitfds.formats.runs import Runs
from scitfds.support import nests
from scitfds.support.ragged import offsets_of
from scitfds.tf.leaves import Leaf

T = TypeVar("T")
# One feature's values for several examples. TFDS takes nearly anything as a value.
LeafValues = np.ndarray | Sequence[object]
KeyedColumns = tuple[Sequence[Key], Sequence[LeafValues]]  # keys, and one column for each leaf

_GATHER_ROWS = 1024
_GATHER_BYTES = 4 << 20
_SLICE_ROWS = 4096
_TENSORS = (tfds.features.Tensor, tfds.features.Scalar)


class ExampleError(ValueError):
    """An example that its features cannot hold. The caller adds the file."""


@contextlib.contextmanager
def blaming(part: Part) -> Iterator[None]:
    """Names the part's file in errors about reading it, and about its values."""
    try:
        with reading(part.path):
            yield
    except (ExampleError, InexactError) as error:
        remedy = "Fix the source, or store it under a type that holds it (`scitfds convert` does)."
        raise SourceError(part.path, str(error), remedy) from error


def columns_of(builder: Buildable, part: Part) -> Iterator[KeyedColumns]:
    """The part's examples by column. Stops the build if their number is not the planned one."""
    features, examples = builder.info.features, builder._generate_examples(part)
    blocks = (
        _sliced(features, examples) if isinstance(examples, Rows) else _gathered(features, examples)
    )
    count = 0
    for keys, columns in blocks:
        count += len(keys)
        yield keys, columns
    if part.expected_examples not in (None, count):
        cause = f"it gave {count} examples where {part.expected_examples} were planned"
        raise SourceError(part.path, cause, "If the file is being written, wait and build again.")


def _sliced(features: tfds.features.FeaturesDict, rows: Rows) -> Iterator[KeyedColumns]:
    for block in rows.blocks:
        columns = cast(list[LeafValues], _leaf_values(features, block.columns))
        if any(len(column) != len(block.keys) for column in columns):
            raise ExampleError(f"{len(block.keys)} keys for columns of {list(map(len, columns))}")
        for first in range(0, len(block.keys), _SLICE_ROWS):
            cut = slice(first, first + _SLICE_ROWS)
            yield block.keys[cut], [column[cut] for column in columns]
        # Let the block go before the next one is read.
        del block, columns


def _gathered(
    features: tfds.features.FeaturesDict, examples: Iterable[Keyed]
) -> Iterator[KeyedColumns]:
    keys: list[Key] = []
    rows: list[list[object]] = []
    size = 0
    for key, example in examples:
        values = _leaf_values(features, example)
        size += sum(map(_size, values))
        keys.append(key)
        if len(keys) >= _GATHER_ROWS or size >= _GATHER_BYTES:
            yield keys, list(map(_stacked, zip(*rows, values, strict=True)))
            keys, rows, size = [], [], 0
        else:
            # A generator may fill the same buffer again for its next example.
            rows.append([_snapshot(value) for value in values])
    if keys:
        yield keys, list(map(_stacked, zip(*rows, strict=True)))


def _size(value: object) -> int:
    if isinstance(value, np.ndarray):
        return value.nbytes
    if isinstance(value, str | bytes):
        return len(value)
    if type(value) is list and set(map(type, value)) <= {int, float, bool}:
        return 8 * len(value)
    # Nested values and open files are not worth measuring or copying: encode them at once.
    return 8 if isinstance(value, int | float | np.generic | None) else _GATHER_BYTES


def _snapshot(value: object) -> object:
    if isinstance(value, np.ndarray):
        return copy.deepcopy(value) if value.dtype.hasobject else value.copy()
    return value.copy() if type(value) is list else value


def _stacked(column: tuple) -> LeafValues:
    """An array where every value has one type and shape, so that it is checked in one go."""
    first = column[0]
    if len(column) == 1 or len(set(map(type, column))) > 1:
        return column
    if isinstance(first, np.ndarray):
        alike = len({(value.dtype, value.shape) for value in column}) == 1
        return np.stack(column) if alike and not first.dtype.hasobject else column
    small_ints = isinstance(first, int) and min(column) >= -(2**63) and max(column) < 2**63
    are_numbers = small_ints or isinstance(first, float | np.number | np.bool_)
    return np.array(column) if are_numbers else column


def _leaf_values(
    features: tfds.features.FeaturesDict, example: Mapping[str, T], path: nests.KeyPath = ()
) -> list[T]:
    """The values of `example` in the order of `leaves_of(features)`."""
    names, groups = _members(features)
    if (
        not (type(example) is dict or isinstance(example, Mapping))
        or example.keys() != names.keys()
    ):
        got = _keys(example)
        where = f"feature '{nests.joined(path)}'" if path else "an example"
        raise ExampleError(f"{where} should have the keys {sorted(features.keys())}, not {got}")
    if not groups:
        return [*map(example.__getitem__, names)]
    values: list[T] = []
    for name, feature in names.items():
        if name in groups:
            values += _leaf_values(feature, example[name], (*path, name))  # type: ignore[arg-type]
        else:
            values.append(example[name])
    return values


@functools.lru_cache(maxsize=256)
def _members(
    features: tfds.features.FeaturesDict,
) -> tuple[dict[str, tfds.features.FeatureConnector], set[str]]:
    """In order, and the names of those that have members of their own."""
    members = dict(sorted(features.items()))
    return members, {n for n, one in members.items() if type(one) is tfds.features.FeaturesDict}


def _keys(value: object) -> object:
    return sorted(value) if isinstance(value, Mapping) else type(value).__name__


def conform_column(leaf: Leaf, column: LeafValues) -> LeafValues:
    """The values in exactly the feature's type and shape."""
    try:
        is_fixed = leaf.count is not None and leaf.storage != "strings"
        if not (is_fixed and isinstance(column, np.ndarray) and column.dtype.kind not in "OSU"):
            return _conform_rows(leaf, column)
        array = cast_exactly(column, leaf.dtype)
        _check_values(leaf.feature, array, array.shape[1:])
    except (ValueError, TypeError) as error:
        raise ExampleError(f"feature '{leaf.name}': {error}") from error
    return array


def texts_of(leaf: Leaf, column: LeafValues) -> list[bytes]:
    """`conform_column` for a feature that is a single text."""
    is_listable = type(column) is np.ndarray and column.dtype.kind in "OSU"
    values: list = cast(np.ndarray, column).tolist() if is_listable else list(column)
    if (kinds := set(map(type, values))) == {bytes}:
        return values
    if kinds == {str}:
        with contextlib.suppress(UnicodeError):
            return [*map(str.encode, values)]
    return [cast(np.ndarray, text).item() for text in conform_column(leaf, column)]


def _conform_rows(leaf: Leaf, column: LeafValues) -> LeafValues:
    """Values of mixed types go one by one, since stacking could round them."""
    feature = leaf.feature
    is_tensor = leaf.storage is not None and type(feature) in _TENSORS
    if isinstance(column, Runs) and is_tensor and leaf.shape[:1] == (None,):
        _check_values(feature, column.values, column.values.shape)
        if leaf.storage == "strings":
            return Runs(_as_strings(column.values), column.edges)
        return Runs(cast_exactly(column.values, leaf.dtype), column.edges)
    kinds = set(map(type, column))
    if leaf.storage == "ints" and isinstance(feature, tfds.features.ClassLabel) and kinds == {str}:
        numbers = {name: _conform(feature, name) for name in dict.fromkeys(column)}
        return [*map(numbers.__getitem__, column)]
    if is_tensor and leaf.storage != "strings" and kinds == {np.ndarray}:
        rows = cast(Sequence[np.ndarray], column)
        if {row.dtype for row in rows} == {leaf.dtype}:
            for shape, row in {row.shape: row for row in rows}.items():
                _check_values(feature, row, shape)
            return list(rows)
        if (cast_rows := _cast_together(leaf, rows)) is not None:
            return cast_rows
    return [_conform(feature, value) for value in column]


def _cast_together(leaf: Leaf, rows: Sequence[np.ndarray]) -> Runs | None:
    """For short rows of one number type, which differ at most in their length."""
    first = rows[0]
    is_alike = len({(row.dtype, row.ndim, row.shape[1:]) for row in rows}) == 1
    if not (is_alike and leaf.shape[:1] == (None,) and first.ndim and first.dtype.kind in "biufc"):
        return None
    if sum(row.nbytes for row in rows) > _GATHER_BYTES:
        return None
    _check_values(leaf.feature, first, first.shape)
    flat = cast_exactly(np.concatenate(rows), leaf.dtype)
    return Runs(flat, offsets_of([*map(len, rows)]))


def _conform(feature: tfds.features.FeatureConnector, value: object) -> object:
    kinds = tfds.features
    if isinstance(feature, kinds.Sequence):
        if isinstance(value, Mapping):
            return {name: _conform(kinds.Sequence(feature[name]), value[name]) for name in value}
        return [_conform(feature.feature, item) for item in value]  # type: ignore[attr-defined]
    if type(feature) is kinds.FeaturesDict:
        if not isinstance(value, Mapping) or value.keys() != feature.keys():
            raise ValueError(f"the keys should be {sorted(feature.keys())}, not {_keys(value)}")
        return {name: _conform(feature[name], value[name]) for name in value}
    if type(feature) not in (kinds.Tensor, kinds.Scalar, kinds.Text, kinds.ClassLabel):
        return value
    if value is None and feature.get_tensor_info().optional:
        return None
    if isinstance(feature, kinds.ClassLabel) and isinstance(value, str | bytes):
        try:
            value = feature.str2int(value.decode() if isinstance(value, bytes) else value)
        except KeyError as error:
            raise ValueError(f"{value!r} is not one of the class names") from error
    dtype = np.dtype(feature.np_dtype)
    array = (
        _as_strings(value) if dtype.kind in "OSU" else cast_exactly(cast(np.ndarray, value), dtype)
    )
    _check_values(feature, array, array.shape)
    return array


def _as_strings(value: object) -> np.ndarray:
    array = np.array(value, dtype=object)
    flat = array.reshape(-1)
    for place, item in enumerate(flat):
        if not isinstance(item, str | bytes | bytearray):
            raise ValueError(f"{item!r} is not text")
        # Undecodable bytes of a file name come back as the bytes they were.
        text = item.encode("utf-8", "surrogateescape") if isinstance(item, str) else item
        flat[place] = bytes(text)
    return flat.reshape(array.shape)


def _check_values(feature: tfds.features.Tensor, array: np.ndarray, shape: tuple[int, ...]) -> None:
    wanted, axes = feature.shape, zip(shape, feature.shape, strict=True)
    if len(shape) != len(wanted) or any(want not in (None, got) for got, want in axes):
        raise ValueError(f"the shape should be {wanted}, not {shape}")
    if isinstance(feature, tfds.features.ClassLabel):
        count = feature.num_classes
        if (odd := array[(array < -1) | (array >= count)]).size:
            raise ValueError(f"label {odd[0]} is out of range for {count} classes")
