"""Columns of values to records, as their TFDS features store them.

The records parse to the same protos as TFDS's own and have the same sizes. They differ in being
made a column at a time, without copies of large arrays, and with their fields in a fixed order.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import cast

import deflate
import numpy as np
import tensorflow_datasets as tfds

from scitfds.building.generation import ExampleError, LeafValues, conform_column, texts_of
from scitfds.formats.runs import Runs
from scitfds.storage.tfrecord import encoding as wire
from scitfds.support import nests
from scitfds.tf import tfds_private
from scitfds.tf.leaves import Leaf, leaves_of

# Past this, joining the pieces of a record costs more than writing them one by one.
JOIN_LIMIT = 32 << 10
_MOST_REPEATED_BYTES = 256
_LISTED_AT_ONCE = 1 << 16  # values, each of which takes tens of bytes on its way into a list


def compress(array: np.ndarray) -> bytes:
    # Level 1 of libdeflate is about twenty times as fast as zlib's default, and a tenth larger.
    return bytes(deflate.zlib_compress(wire.raw_bytes(array), 1))


# A leaf is slow to find out how it is stored, and each of thousands of parts has an encoder.
_kept_leaves = functools.lru_cache(maxsize=4)(leaves_of)


class Encoder:
    def __init__(self, features: tfds.features.FeaturesDict) -> None:
        self.leaves = _kept_leaves(features)

    def encode(self, columns: Sequence[LeafValues]) -> wire.EncodedRecords:
        """One record for each row of `columns`, which are in the order of `self.leaves`."""
        fixed: list[np.ndarray] = []  # matrices, for the features whose entries have one size
        varying: list[wire.Pieces] = []
        for leaf, given in zip(self.leaves, columns, strict=True):
            if leaf.storage == "strings" and not leaf.shape:
                varying += _text_entries(leaf, given)
                continue
            column = conform_column(leaf, given)
            if leaf.storage == "bytes" and 0 < leaf.nbytes <= JOIN_LIMIT:
                fixed += wire.bytes_entries(leaf.name, np.asarray(column))
            elif leaf.storage == "ints" and leaf.count == 1:
                varying += wire.single_int_entries(leaf.name, np.asarray(column))
            elif _are_image_files(leaf, column):
                varying += wire.bytes_entries_of(leaf.name, cast(list[bytes], column))
            elif leaf.storage is None:
                varying.append([_stock_entries(leaf, value) for value in column])
            else:
                varying += _entries(leaf, cast(Sequence[np.ndarray], column))
        try:
            return wire.records([*fixed, *varying])
        except OverflowError as error:
            raise ExampleError(str(error)) from error


def _text_entries(leaf: Leaf, column: LeafValues) -> list[wire.Pieces]:
    if not isinstance(column, np.ndarray) or column.strides[0]:
        return wire.bytes_entries_of(leaf.name, texts_of(leaf, column))
    # A file's name often fills a whole column.
    first = wire.bytes_entries_of(leaf.name, texts_of(leaf, column[:1]))
    entry = b"".join(pieces[0] for pieces in first)
    is_short = len(entry) <= _MOST_REPEATED_BYTES
    return [wire.repeated(entry, len(column)) if is_short else [entry] * len(column)]


def _are_image_files(leaf: Leaf, column: LeafValues) -> bool:
    """TFDS stores those as they are, but takes only pixels for an image of floats."""
    is_image = type(leaf.feature) is tfds.features.Image and leaf.dtype.kind == "u"
    return is_image and set(map(type, column)) == {bytes}


def _stock_entries(leaf: Leaf, value: object) -> bytes:
    try:
        example = tfds_private.as_proto(leaf.alone, nests.nest({leaf.path: value}))
    except Exception as error:  # TFDS raises whatever its decoders do
        cause = " ".join(str(error).split())[:300]
        raise ExampleError(f"feature '{leaf.name}': {cause}") from error
    return example.features.SerializeToString(deterministic=True)


def _entries(leaf: Leaf, column: Sequence[np.ndarray]) -> list[wire.Pieces]:
    if isinstance(column, Runs) and column.are_short and leaf.storage != "zlib":
        flat, counts = column.values.reshape(-1), column.lengths * column.values[:1].size
        entries = wire.raw_entries if leaf.storage == "bytes" else wire.list_entries
        return entries(leaf.name, flat, counts)
    rows = [*map(np.asarray, column)]
    if leaf.storage == "zlib":
        return wire.bytes_entries_of(leaf.name, [*map(compress, rows)])
    if leaf.storage == "bytes":
        # For a short row, a copy is quicker than a view.
        values = [x.tobytes() if x.nbytes <= JOIN_LIMIT else wire.raw_bytes(x) for x in rows]
        return wire.bytes_entries_of(leaf.name, values)
    counts = np.array([row.size for row in rows])
    cuts = np.flatnonzero(np.diff(counts.cumsum() // _LISTED_AT_ONCE)) + 1
    runs = (
        wire.list_entries(leaf.name, np.concatenate(rows[first:end], None), counts[first:end])
        for first, end in itertools.pairwise([0, *cuts.tolist(), len(rows)])
    )
    return [[*itertools.chain(*pieces)] for pieces in zip(*runs, strict=True)]
