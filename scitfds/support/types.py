"""Names for the types that several layers pass around."""

import os
from collections.abc import Mapping, Sequence
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]
# None for an axis whose length varies.
Shape: TypeAlias = tuple[int | None, ...]
Json: TypeAlias = bool | int | float | str | Sequence["Json"] | Mapping[str, "Json"] | None
