"""Which vectors say where an example's values lie, and a short form to compare them by."""

import hashlib
import math
import re
from collections.abc import Container, Mapping

import numpy as np

from scitfds.storage.meaning.description import gives_meaning
from scitfds.support.types import Json

COORDINATE = re.compile(
    r"[txyz]|times?|lats?|latitudes?|lons?|longitudes?|levels?|depths?|heights?|wavelengths?"
    r"|wavenumbers?|freqs?|frequency|frequencies|energy|energies|redshifts?|channels?|bands?|bins"
    r"|edges|grid|axis|ids?|coords?|coordinates?",
    re.IGNORECASE,
)
# Fewer numbers than this may rise or fall by chance.
_LEAST_UNNAMED = 8
_MOST_SHOWN = 4


def fits(shape: tuple[int, ...], is_numbers: bool, lengths: Container[int | None]) -> bool:
    """Whether it is a vector as long as an axis. Numbers may be the edges of cells."""
    size = math.prod(shape)
    return size > 1 and size in shape and (size in lengths or (is_numbers and size - 1 in lengths))


def looks_like_one(name: str, values: np.ndarray) -> bool:
    """For a vector that `fits`, and that its file does not mark as a coordinate."""
    words = re.split("[_ -]", name.rpartition("/")[2])
    if values.dtype.kind in "OSU" or COORDINATE.fullmatch(words[-1]):
        return True
    # `channel_mean` is none, unless it is sorted.
    is_likely = len(values) >= _LEAST_UNNAMED or any(map(COORDINATE.fullmatch, words))
    if not (is_likely and values.dtype.kind in "iuf"):
        return False
    return bool(np.all(values[1:] > values[:-1]) or np.all(values[1:] < values[:-1]))


def summary(values: np.ndarray, attributes: Mapping[str, Json]) -> dict[str, Json]:
    """Many files may each have long coordinates, so only their ends and a digest are kept."""
    if values.dtype.kind in "iuf":
        held = (values.astype("<f8") + 0).tobytes()
        # Times in nanoseconds have more digits than a float.
        if values.dtype.kind != "f" and np.abs(values.astype(float)).max() > 2**53:
            held = values.astype("<i8").tobytes()
    else:
        held = repr([*map(str, values.tolist())]).encode(errors="backslashreplace")
    ends = values if len(values) <= _MOST_SHOWN else values[[0, -1]]
    shown = ", ".join(map(repr, ends.tolist()))
    return {
        "values": f"[{shown}]" if ends is values else f"[{shown.replace(', ', ', ..., ', 1)}]",
        "sha256": hashlib.sha256(held).hexdigest(),
        **{name: value for name, value in attributes.items() if gives_meaning(name)},
    }
