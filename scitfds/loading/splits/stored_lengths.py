"""The shape of a feature in each record, found with as little reading as can be."""

import math

import numpy as np

from scitfds.loading.sources.base import Read
from scitfds.loading.sources.boxes import parts_of
from scitfds.loading.sources.decoding import Decoder
from scitfds.loading.sources.parted import is_parted
from scitfds.loading.sources.scanning import scan, scanned_lengths
from scitfds.loading.sources.text import with_strings
from scitfds.loading.sources.thinning import thinned, value_spans
from scitfds.storage import images
from scitfds.storage.records import Selection
from scitfds.storage.schema import Feature


def stored_lengths(records: Selection, feature: Feature) -> np.ndarray:
    """As `Split.lengths`."""
    known = np.array([[length or 0 for length in feature.whole_shape]], np.int64)
    if None not in feature.whole_shape:
        return known
    found, (first, *others) = known.repeat(len(records), 0), parts_of(feature)
    if others:
        shapes = scan(_scanner(records, first), lambda _, read: read[first.name])
        return np.concatenate([some for _, some in shapes])
    if is_parted(records, feature):
        sizes = value_spans(records, [feature], np.arange(len(records)))[0, :, 1]
        step = math.prod(length or 1 for length in feature.whole_shape) * feature.dtype.itemsize
        found[:, feature.whole_shape.index(None)] = sizes // step
        return found
    if feature.encoding == "image" and not feature.sequence and feature.shape[-1]:
        try:
            found[:, :2] = _image_sizes(records, feature)
            return found
        except ValueError:  # the decoder knows more formats, or says what is wrong
            pass
    return scanned_lengths(_scanner(records, feature), feature)


def _scanner(records: Selection, feature: Feature) -> Decoder:
    return Decoder(thinned(records, [feature]) if feature.nbytes else records, [feature])


def _image_sizes(records: Selection, feature: Feature) -> list[tuple[int, ...]]:
    def measure(_: slice, read: Read) -> list[tuple[int, ...]]:
        return [*map(images.size_of, np.asarray(with_strings(read[feature.name])))]

    return [
        one for _, some in scan(_scanner(records, feature.undecoded()), measure) for one in some
    ]
