"""Runs a builder's `_generate_examples` over parts and hands on blocks of columns."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import tensorflow_datasets as tfds

from scitfds.building.checks import Column, MisfitError, leaf_values
from scitfds.errors import SourceError
from scitfds.formats.exact import InexactError
from scitfds.formats.parts import Key, Part, Rows

if TYPE_CHECKING:
    from scitfds.building.builder import PartsBuilder

Keyed = tuple[Key, Mapping[str, object]]  # what a builder yields
Columns = tuple[Sequence[Key], Sequence[Column]]  # keys, and one column for each leaf

_GATHER_ROWS = 1024
_GATHER_BYTES = 4 << 20
_SLICE_ROWS = 4096


@contextlib.contextmanager
def blaming(part: Part) -> Iterator[None]:
    """Names the part's file in errors about its values."""
    try:
        yield
    except (MisfitError, InexactError) as error:
        remedy = "Fix the source, or store it under a type that holds it (`scitfds convert` does)."
        raise SourceError(part.path, str(error), remedy) from error


def columns_of(builder: PartsBuilder, part: Part) -> Iterator[Columns]:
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


def _sliced(features: tfds.features.FeaturesDict, rows: Rows) -> Iterator[Columns]:
    for block in rows.blocks:
        columns = leaf_values(features, block.columns)
        if any(len(column) != len(block.keys) for column in columns):
            raise MisfitError(f"{len(block.keys)} keys for columns of {list(map(len, columns))}")
        for first in range(0, len(block.keys), _SLICE_ROWS):
            cut = slice(first, first + _SLICE_ROWS)
            yield block.keys[cut], [column[cut] for column in columns]
        # Let the block go before the next one is read.
        del block, columns


def _gathered(features: tfds.features.FeaturesDict, examples: Iterable[Keyed]) -> Iterator[Columns]:
    keys: list[Key] = []
    rows: list[list[object]] = []
    size = 0
    for key, example in examples:
        values = leaf_values(features, example)
        size += sum(map(_size, values))
        keys.append(key)
        if len(keys) >= _GATHER_ROWS or size >= _GATHER_BYTES:
            yield keys, _transposed([*rows, values])
            keys, rows, size = [], [], 0
        else:
            # A generator may fill the same buffer again for its next example.
            rows.append([_snapshot(value) for value in values])
    if keys:
        yield keys, _transposed(rows)


def _size(value: object) -> int:
    if isinstance(value, np.ndarray):
        return value.nbytes
    if isinstance(value, str | bytes):
        return len(value)
    # Nested values and open files are not worth measuring or copying: encode them at once.
    return 8 if isinstance(value, int | float | np.generic | None) else _GATHER_BYTES


def _snapshot(value: object) -> object:
    if isinstance(value, np.ndarray):
        return copy.deepcopy(value) if value.dtype.hasobject else value.copy()
    return value


def _transposed(rows: Sequence[Sequence[object]]) -> list[Column]:
    return [_stacked(column) for column in zip(*rows, strict=True)]


def _stacked(column: Sequence[Any]) -> Column:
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
