"""How each feature gets from a record into the batch."""

import dataclasses
import functools
import math
import zlib
from typing import cast

import deflate
import numpy as np

from scitfds.loading.kernels import lookup
from scitfds.loading.sources import plain_decoding
from scitfds.storage.schema import Feature
from scitfds.support import ragged
from scitfds.support.buffers import BatchBuffers
from scitfds.support.ragged import Ragged
from scitfds.support.types import Listed, Shape
from scitfds.transforms.base import LARGE_EXAMPLE_BYTES, Affine, Lookup
from scitfds.transforms.kernels import affine

# From here on, an array is worth a read of its own.
DIRECT_BYTES = 24 << 10


def is_one_span(feature: Feature) -> bool:
    """Whether the kernels can find it in a record: one list of numbers, or one string."""
    if feature.optional or feature.encoding in (None, "record"):
        return False
    if feature.encoding in ("floats", "ints"):
        shape = feature.whole_shape
        return len(feature.sequence) < 2 and None not in shape[1:] and 0 not in shape
    if feature.sequence:
        return False
    if feature.encoding == "strings":
        return not feature.shape
    return feature.encoding == "image" or feature.shape.count(None) < 2


@dataclasses.dataclass(frozen=True)
class Placement:
    feature: Feature
    table: Lookup | None

    @functools.cached_property
    def dtype(self) -> np.dtype:
        return self.table.dtype if self.table else self.feature.dtype

    @functools.cached_property
    def packed_as(self) -> np.dtype | None:
        """The type that the kernels write, if they can write it."""
        feature = self.feature
        if not (is_one_span(feature) and feature.nbytes) or feature.encoding in ("zlib", "image"):
            return None
        is_changed = self.table and (self.table.for_mean or feature.dtype != self.dtype)
        if is_changed and feature.encoding == "bytes" and feature.nbytes >= LARGE_EXAMPLE_BYTES:
            return None  # it is looked up where it lies
        return self.wire_type

    @functools.cached_property
    def wire_type(self) -> np.dtype:
        feature = self.feature
        if feature.encoding == "strings":
            return np.dtype(np.uint8)
        if feature.encoding == "floats":
            return feature.dtype if feature.dtype == np.float32 else np.dtype(np.float32)
        is_flag = feature.encoding == "ints" and feature.dtype.kind == "b"
        return np.dtype(np.int64) if is_flag else feature.dtype

    @property
    def int_bytes(self) -> int:
        """0 unless it is stored as varints."""
        return self.wire_type.itemsize if self.feature.encoding == "ints" else 0

    @functools.cached_property
    def is_varying_span(self) -> bool:
        """Whether the kernels can write it as a `Ragged`."""
        feature = self.feature
        is_plain = is_one_span(feature) and feature.encoding not in ("zlib", "image")
        is_varying = feature.fixed_shape is None or feature.encoding == "strings"
        return is_plain and is_varying and 0 not in feature.shape

    @functools.cached_property
    def _axes(self) -> tuple[Shape, tuple[int, ...]]:
        """The leading ones of its `Ragged`, and the others."""
        shape = self.feature.whole_shape or (None,)
        folded = ragged.folded_axes(shape)
        return shape[:folded], cast(tuple[int, ...], shape[folded:])

    @property
    def varying_terms(self) -> tuple[int, int, int]:
        """The bytes of an item, `int_bytes`, and the items in a step along the varying axis."""
        leading, last = self._axes
        step_items = math.prod(length or 1 for length in leading)
        return math.prod(last) * self.wire_type.itemsize, self.int_bytes, step_items

    def items(self, count: int, buffers: BatchBuffers) -> np.ndarray:
        return buffers.empty((count, *self._axes[1]), self.wire_type)

    def as_ragged(self, items: np.ndarray, offsets: np.ndarray) -> Ragged:
        if self.feature.encoding == "strings":
            return Ragged(items, offsets, is_text=True)
        leading, shapes = self._axes[0], None
        if len(leading) > 1:
            shapes = np.tile([length or 1 for length in leading], (len(offsets) - 1, 1))
            shapes[:, -1] = np.diff(offsets) // self.varying_terms[2]
        return Ragged(items.astype(self.dtype, copy=False), offsets, leading, shapes)

    @property
    def count(self) -> int:
        """Numbers in one example, or 0 where that is not fixed."""
        return self.feature.nbytes // self.feature.dtype.itemsize

    @property
    def least_stored_bytes(self) -> int:
        if self.feature.optional:
            return 0
        return {"bytes": self.feature.nbytes, "floats": 4 * self.count}.get(
            str(self.feature.encoding), 0
        )

    @property
    def most_growth(self) -> int:
        """How many bytes a stored one may become, if its size varies. Otherwise 0."""
        size = self.dtype.itemsize
        by_encoding = {"bytes": 1, "strings": 1, "ints": size, "floats": -(-size // 4)}
        return 0 if self.feature.nbytes else by_encoding.get(str(self.feature.encoding), 1 << 20)

    @functools.cached_property
    def row_bytes(self) -> int:
        return 0 if self.packed_as is None else self.count * self.packed_as.itemsize

    @functools.cached_property
    def entries(self) -> np.ndarray | None:
        """The table, if it is the same for every example."""
        table = self.table
        if table is None or table.for_mean is None or table.needs_mean:
            return None
        return lookup.as_entries(table.for_mean(0))

    @functools.cached_property
    def affine(self) -> Affine | None:
        return self.table.affine if self.table else None

    @functools.cached_property
    def sink(self) -> tuple[int, ...]:
        """A `direct.SINK` but for its address."""
        feature, terms, nowhere = self.feature, (0, 0, 0), (0, 0, 1, 1, 0, 0, 0)
        if self.affine:
            if self.affine.terms.dtype != np.float32:
                return nowhere
            terms = self.affine.terms.ctypes.data, self.affine.terms.shape[1], self.affine.run
        is_whole = self.packed_as is self.dtype or not self.affine
        if feature.encoding in ("bytes", "floats") and self.row_bytes >= DIRECT_BYTES and is_whole:
            return self.row_bytes, 0, 1, 1, *terms
        if feature.encoding == "bytes" and self.packed_as is None and self.entries is not None:
            table = self.entries.ctypes.data
            return feature.nbytes, table, feature.dtype.itemsize, self.dtype.itemsize, *terms
        return nowhere

    def put(self, values: np.ndarray, out: np.ndarray) -> None:
        """Writes stored values as the batch holds them. A varying table takes one example."""
        if self.table is None:
            np.copyto(out, values, casting="unsafe")
        elif self.table.for_mean is None:
            self.scale(np.ascontiguousarray(values).reshape(-1), out)
        else:
            entries = self.entries
            if entries is None:
                mean = lookup.total(values.reshape(-1)) / values.size
                entries = lookup.as_entries(self.table.for_mean(mean))
            lookup.look_up(values, entries, out)
            self.scale(None, out)

    def scale(self, values: np.ndarray | None, out: np.ndarray) -> None:
        """None for values that are in `out` already."""
        if self.affine:
            affine.scale(values, out.reshape(-1), 0, *self.affine)

    def set(self, out: np.ndarray, row: int, value: Listed) -> None:
        if self.feature.fixed_shape is None:
            out[row] = value
        else:
            self.put(np.asarray(value), out[row, ...])

    def unpack(self, raw: np.ndarray, out: np.ndarray, row: int) -> bool:
        """Decodes one byte string into its row. False if it does not fit."""
        feature = self.feature
        try:
            if feature.nbytes and feature.encoding != "image":
                if feature.encoding == "zlib":
                    raw = np.frombuffer(deflate.zlib_decompress(raw, feature.nbytes), np.uint8)
                self.put(raw.view(feature.dtype).reshape(out.shape[1:]), out[row, ...])
            else:
                self.set(out, row, plain_decoding.unpack(feature, raw.tobytes(), feature.shape))
        except (ValueError, zlib.error, deflate.DeflateError):
            return False
        return True
