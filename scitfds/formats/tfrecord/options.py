"""What a user may say about existing records."""

import dataclasses
import re
from collections.abc import Mapping, Sequence

import numpy as np
import numpy.typing as npt

from scitfds.errors import UsageError

LAYOUTS = ("cosmoflow", "imagenet", "pointnet")
_TYPE = re.compile(r"\s*([^\s\[]+)\s*(?:\[([^\]]*)\])?\s*")


@dataclasses.dataclass(frozen=True)
class RecordOptions:
    """docs/existing_tfrecords.md describes each option."""

    layout: str | None = None
    spec: dict[str, str] = dataclasses.field(default_factory=dict)
    label_offset: int | None = None
    scan_all: bool = False

    def __post_init__(self) -> None:
        if self.layout not in (None, *LAYOUTS):
            raise UsageError(f"layout must be one of {', '.join(LAYOUTS)}. Got {self.layout!r}.")
        if not isinstance(self.spec, Mapping):
            raise UsageError("spec must be a dict from a key to a type such as 'uint8[28,28]'.")
        for key, text in self.spec.items():
            parse_type(key, text)
        if self.label_offset is not None and self.layout != "imagenet":
            raise UsageError("label_offset belongs to the imagenet layout. Choose that layout.")
        if type(self.label_offset or 0) is not int or not 0 <= (self.label_offset or 0) < 2**63:
            raise UsageError(
                "label_offset is the stored label of the first class, such as 1 or 0. "
                f"Got {self.label_offset!r}."
            )


@dataclasses.dataclass(frozen=True)
class Wanted:
    """What a spec says of one key.

    Attributes:
        dtype: `object` for byte strings.
        shape: None leaves it to the records.
        default: The value in a record that lacks the key.
    """

    dtype: np.dtype
    shape: tuple[int | None, ...] | None = None
    default: npt.ArrayLike | None = None


def parse_type(key: str, text: str) -> Wanted:
    """Reads `uint8`, `float32[]`, `int16[128,128,4]` or `int64[None]`."""
    match = _TYPE.fullmatch(text) if isinstance(text, str) else None
    if match is None:
        raise UsageError(f"The spec of '{key}' must be like 'uint8[28,28]'. Got {text!r}.")
    if match[2] is None:
        return wanted(key, match[1], None)
    words = match[2].replace(",", " ").split()
    free = ("None", "-1", "?")
    return wanted(
        key, match[1], [None if w in free else int(w) if w.isdecimal() else w for w in words]
    )


def wanted(
    key: str,
    dtype: npt.DTypeLike,
    lengths: Sequence[int | str | None] | None,
    default: npt.ArrayLike | None = None,
) -> Wanted:
    if lengths is None:
        return Wanted(_dtype(key, dtype), None, default)
    shape = tuple(None if length == -1 else length for length in lengths)
    fixed = shape[1:] if shape[:1] == (None,) else shape
    if not all(isinstance(length, int | np.integer) and length > 0 for length in fixed):
        raise UsageError(
            f"The shape of '{key}' must be positive lengths, of which only the first may be "
            f"None. Got {shape}."
        )
    return Wanted(_dtype(key, dtype), tuple(None if n is None else int(n) for n in shape), default)


def _dtype(key: str, given: npt.DTypeLike) -> np.dtype:
    try:
        dtype = np.dtype(object if isinstance(given, str) and given == "string" else given)
    except (TypeError, ValueError, SyntaxError):
        dtype = np.dtype("V")
    if dtype.kind in "OSU":
        return np.dtype(object)
    if dtype.kind not in "biufc" or not dtype.isnative or dtype.char in "gG":
        raise UsageError(
            f"The dtype of '{key}' must be 'string' or a little-endian number type, such as "
            f"'int16'. Got {given!r}."
        )
    return dtype
