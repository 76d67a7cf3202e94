"""Columns of values to records, as their TFDS features store them.

The records parse to the same protos as TFDS's own and have the same sizes. They differ in being
made a column at a time, without copies of large arrays, and with their fields in a fixed order.
"""

from collections.abc import Sequence

import deflate
import numpy as np
import tensorflow_datasets as tfds

from scitfds.building.generation import ExampleError, LeafValues, conform_column
from scitfds.storage.tfrecord import encoding as wire
from scitfds.support import nests
from scitfds.tf import tfds_private
from scitfds.tf.leaves import Leaf, leaves_of

# Past this, joining the pieces of a record costs more than writing them one by one.
JOIN_LIMIT = 32 << 10
_MOST_REPEATED_BYTES = 256


def compress(array: np.ndarray) -> bytes:
    # Level 1 of libdeflate is about twenty times as fast as zlib's default, and a tenth larger.
    return bytes(deflate.zlib_compress(wire.raw_bytes(array), 1))


class Encoder:
    def __init__(self, features: tfds.features.FeaturesDict) -> None:
        self.leaves = leaves_of(features)

    def encode(self, columns: Sequence[LeafValues]) -> wire.EncodedRecords:
        """One record for each row of `columns`, which are in the order of `self.leaves`."""
        fixed: list[np.ndarray] = []  # matrices, for the features whose entries have one size
        varying: list[wire.Pieces] = []
        for leaf, given in zip(self.leaves, columns, strict=True):
            if texts := _text_entries(leaf, given):
                varying += texts
                continue
            column = conform_column(leaf, given)
            if leaf.storage == "bytes" and 0 < leaf.nbytes <= JOIN_LIMIT:
                fixed += wire.bytes_entries(leaf.name, np.asarray(column))
            elif leaf.storage == "ints" and leaf.count == 1:
                varying += wire.single_int_entries(leaf.name, np.asarray(column))
            elif leaf.storage is None:
                varying.append([_stock_entries(leaf, value) for value in column])
            else:
                varying += zip(*(_entry(leaf, np.asarray(value)) for value in column), strict=True)
        try:
            return wire.records([*fixed, *varying])
        except OverflowError as error:
            raise ExampleError(str(error)) from error


def _text_entries(leaf: Leaf, column: LeafValues) -> list[wire.Pieces]:
    """Encodes each distinct text once, since a name or a class often fills a whole column."""
    if leaf.storage != "strings" or leaf.feature.shape:
        return []
    is_constant = isinstance(column, np.ndarray) and not column.strides[0]
    values = list(column[:1] if is_constant else column)
    if not set(map(type, values)) <= {str, bytes}:
        return []
    distinct = list(set(values))
    conformed = conform_column(leaf, distinct)
    entries = [b"".join(_entry(leaf, np.asarray(value))) for value in conformed]
    if len(entries) == 1 and len(entries[0]) <= _MOST_REPEATED_BYTES:
        return [wire.repeated(entries[0], len(column))]
    by_value = dict(zip(distinct, entries, strict=True))
    return [entries * len(column) if is_constant else [*map(by_value.__getitem__, values)]]


def _stock_entries(leaf: Leaf, value: object) -> bytes:
    try:
        example = tfds_private.as_proto(leaf.alone, nests.nest({leaf.path: value}))
    except Exception as error:  # TFDS raises whatever its decoders do
        cause = " ".join(str(error).split())[:300]
        raise ExampleError(f"feature '{leaf.name}': {cause}") from error
    return example.features.SerializeToString(deterministic=True)


def _entry(leaf: Leaf, value: np.ndarray) -> wire.MapEntry:
    if leaf.storage == "zlib":
        return wire.bytes_entry(leaf.name, compress(value))
    if leaf.storage == "bytes":
        return wire.bytes_entry(leaf.name, wire.raw_bytes(value))
    return wire.list_entry(leaf.name, value)
