"""Names for the types that several layers pass around."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt

PathLike: TypeAlias = str | os.PathLike[str]
# None for an axis whose length varies.
Shape: TypeAlias = tuple[int | None, ...]
Json: TypeAlias = bool | int | float | str | Sequence["Json"] | Mapping[str, "Json"] | None
# One feature as users get it. Where its shape varies, a list with an entry for each example.
Listed: TypeAlias = np.ndarray | list["Listed"]
# A missing date or duration, as in NumPy and pandas.
NOT_A_TIME = -(2**63)


class Region(NamedTuple):
    """A box of one shape in each of some examples. Along other axes, they come whole.

    Attributes:
        axes: Of one example, counted from its first. They are different, and in any order.
        corners: Where each box starts, of shape (examples, axes).
    """

    axes: tuple[int, ...]
    corners: np.ndarray
    shape: tuple[int, ...]


def dtype_of(given: npt.DTypeLike) -> np.dtype:
    if isinstance(given, str) and given == "bfloat16":
        import ml_dtypes  # noqa: F401  (it teaches NumPy the name, and is slow to import)
    return np.dtype(given)
