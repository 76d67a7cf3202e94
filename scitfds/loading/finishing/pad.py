"""`scitfds.Pad`, and the rules of padding that hold in every framework."""

import contextlib
import dataclasses
import numbers
from collections.abc import Sequence

import numpy as np

from scitfds.errors import UsageError
from scitfds.support.arguments import is_list, switch, whole_number
from scitfds.support.types import Shape


@dataclasses.dataclass(frozen=True)
class Pad:
    """Makes a feature of varying shape one array, and adds `NAME_mask`: True for real entries.

    Attributes:
        to: The length of each axis that varies, or a tuple with one for each. Default: that of
            the batch's longest example.
        value: What fills the rest. Text is filled with empty strings, unless this is a string.
        truncate: Keep the start of an example that is longer than `to`. By default, such an example
            is an error.
    """

    to: int | Sequence[int | None] | None = None
    value: complex | str | bytes = 0
    truncate: bool = False

    def __post_init__(self) -> None:
        if is_list(self.to):
            each = (n if n is None else whole_number("to", n, 1) for n in self.to)  # type: ignore[union-attr]
            object.__setattr__(self, "to", tuple(each))
        elif self.to is not None:
            object.__setattr__(self, "to", whole_number("to", self.to, 1))  # type: ignore[arg-type]
        if not isinstance(self.value, numbers.Complex | np.bool_ | str | bytes):
            raise UsageError(f"Pad's value must be a number or a string. Got {self.value!r}.")
        if switch("truncate", self.truncate) and self.to is None:
            raise UsageError("truncate needs a length to cut at, as in Pad(to=64, truncate=True).")

    def widths(self, name: str, shape: Shape) -> Shape:
        """For the axes of one example, up to the last that varies. None for the longest."""
        varying = shape.count(None)
        given = [*self.to] if isinstance(self.to, Sequence) else [self.to] * varying
        if len(given) != varying:
            raise UsageError(
                f"'{name}' has the shape {shape}, so Pad's to takes {varying} of lengths: one for "
                f"each axis that varies. Got {self.to}."
            )
        return tuple(given.pop(0) if length is None else length for length in shape if given)

    def filler(self, name: str, dtype: np.dtype) -> np.ndarray:
        """`value` as one of `dtype`. A float may be rounded, and nothing else may change."""
        value = self.value.encode() if isinstance(self.value, str) else self.value
        if dtype.hasobject:
            return np.array(value if isinstance(value, bytes) else b"", object)
        if not isinstance(value, bytes):
            with (
                contextlib.suppress(TypeError, ValueError, OverflowError),
                np.errstate(all="ignore"),
            ):
                given = value.item() if isinstance(value, np.generic) else value
                found = np.array(given, dtype)
                if dtype.kind in "biu":
                    is_kept = found.item() == given
                else:
                    is_kept = np.isfinite(found) == np.isfinite(complex(given))
                if is_kept:
                    return found
        raise UsageError(
            f"'{name}' is {dtype}, which cannot hold the padding {self.value!r}. Give it a Pad of "
            f"its own, as in padded={{'{name}': scitfds.Pad()}}."
        )


def too_long(name: str, length: str, width: int) -> str:
    return (
        f"An example of '{name}' has the length {length}, more than Pad(to={width}). Raise that, "
        "or pass truncate=True to cut it."
    )


def check_flattens(name: str, shape: Shape, axis: int = 0) -> None:
    if None in shape[axis + 1 :]:
        raise UsageError(
            f"'{name}' has the shape {shape}, and flat=True needs arrays that vary only along "
            f"one axis. Pad it instead, with padded={{'{name}': scitfds.Pad()}}."
        )
