"""Names for the types that several layers pass around."""

import os
from collections.abc import Mapping, Sequence
from typing import TypeAlias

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


def dtype_of(given: npt.DTypeLike) -> np.dtype:
    if isinstance(given, str) and given == "bfloat16":
        import ml_dtypes  # noqa: F401  (it teaches NumPy the name, and is slow to import)
    return np.dtype(given)
