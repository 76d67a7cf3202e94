"""One record to NumPy values, by the kernels and with little Python around them.

A `Decoder` prepares more than one example is worth. `plain_decoding` is the plain way.
"""

from collections.abc import Sequence

import numpy as np

from scitfds.loading.sources.decoding import keys_of
from scitfds.loading.sources.placement import Placement
from scitfds.storage.records import Records
from scitfds.storage.schema import Feature
from scitfds.storage.tfrecord import example_kernels as kernels
from scitfds.support.buffers import address_of


def decodes_singly(feature: Feature) -> bool:
    one = Placement(feature, None)
    return not one.int_bytes if one.is_varying_span else one.packed_as is not None


class SingleDecoder:
    """The features of fixed shape are written to the fields of one structure."""

    def __init__(self, features: Sequence[Feature]) -> None:
        every = [Placement(feature, None) for feature in features]
        self._varying = [(n, one.feature) for n, one in enumerate(every) if one.is_varying_span]
        numeric = [(n, one) for n, one in enumerate(every) if not one.dtype.hasobject]
        self._casts = [(n, one.dtype) for n, one in numeric if one.wire_type != one.dtype]
        self._wire_types = [one.wire_type for one in every]
        shapes = [(0,) if one.is_varying_span else one.feature.fixed_shape or () for one in every]
        fields = [("", *pair) for pair in zip(self._wire_types, shapes, strict=True)]
        self._structure = np.dtype(fields, align=True)
        self._places = np.array([field[1] for field in (self._structure.fields or {}).values()])
        self._keys = keys_of(features)
        self._sizes = np.array([(one.row_bytes, one.int_bytes) for one in every]).T.copy()
        self._none_poured = np.zeros((len(every), 1), bool)

    def decode(self, record: Records) -> list[np.ndarray | np.generic | bytes] | None:
        """None for a record that is unusual, or wrong."""
        buffer, spans = record.buffer, np.empty((len(self._places), 1, 2), np.int64)
        unusual, memory = np.zeros(1, bool), np.empty(self._structure.itemsize or 1, np.uint8)
        kernels.locate(buffer, record.starts, record.lengths, *self._keys, spans, unusual)
        addresses, sizes = self._places + address_of(memory), self._sizes
        kernels.extract(buffer, spans, addresses, sizes[0], sizes[1], self._none_poured, unusual)
        if unusual[0]:
            return None
        values = list(np.ndarray((), self._structure, memory)[()])
        for number, feature in self._varying:
            start, length = spans[number, 0].tolist()
            raw = buffer[start : start + length]
            if feature.encoding == "strings":
                values[number] = raw.tobytes()
                continue
            shape = [n or -1 for n in feature.whole_shape]
            try:
                values[number] = raw.copy().view(self._wire_types[number]).reshape(shape)
            except ValueError:
                return None
        for number, dtype in self._casts:
            values[number] = values[number].astype(dtype)
        return values
