"""What a user asked for: features, their transforms, and the types and forms that they end in."""

import contextlib
from collections.abc import Collection, Mapping, Sequence
from typing import cast

import numpy as np
import numpy.typing as npt

from scitfds.errors import UsageError
from scitfds.loading.finishing.chaining import FLOAT32, Chained, FillsOf
from scitfds.loading.finishing.choosing import Chosen, matching
from scitfds.loading.finishing.pad import Pad
from scitfds.loading.options import Options
from scitfds.storage.described import Keys
from scitfds.support import nests
from scitfds.support.nests import KeyPath
from scitfds.support.types import dtype_of


def no_fills(_: str) -> tuple[float, ...]:
    return ()


class Request:
    def __init__(
        self,
        paths: Sequence[KeyPath],
        supervised_keys: Sequence[Keys] | None,
        options: Options,
        fills: FillsOf = no_fills,
    ) -> None:
        self.options, self.chosen = options, Chosen(paths, supervised_keys, options)
        self._dtypes, self._pads = self._dtypes_by_path(), self._pads_by_path()
        self.chained = Chained(self.chosen, self._dtypes, fills)

    @property
    def leading_axes(self) -> int:
        return 2 if self.options.windows else 1

    def _dtypes_by_path(self) -> dict[KeyPath, np.dtype]:
        given = self.options.dtype
        if isinstance(given, Mapping):
            return {
                p: _float_type(d)
                for name, d in given.items()
                for p in matching(name, self.chosen.paths)
            }
        return {} if given is None else dict.fromkeys(self.chosen.inputs, _float_type(given))

    def final_type(self, path: KeyPath, is_label: bool, dtype: np.dtype) -> np.dtype | None:
        """None to leave a feature of `dtype` as it is."""
        is_named = isinstance(self.options.dtype, Mapping)
        is_float = dtype.kind == "f" or dtype.name == "bfloat16"
        found = self._dtypes.get(path) if is_named or (is_float and not is_label) else None
        if found is not None and dtype.hasobject:
            name = nests.joined(path)
            raise UsageError(f"'{name}' is text, so it cannot be {found}. Drop its dtype.")
        return found

    def _pads_by_path(self) -> dict[KeyPath, Pad]:
        given = self.options.padded
        if not isinstance(given, Mapping):
            return (
                dict.fromkeys(self.chosen.wanted, Pad() if given is True else given)
                if given
                else {}
            )
        found: dict[KeyPath, Pad] = {}
        for name, pad in given.items():
            if not (paths := self.chosen.wanted.intersection(matching(name, self.chosen.paths))):
                raise UsageError(f"'{name}' has a Pad but is not loaded. Add it to features.")
            found |= dict.fromkeys(paths, pad)
        return found

    def pad_of(self, path: KeyPath) -> Pad | None:
        return self._pads.get(path)

    def beside(self, path: KeyPath) -> KeyPath | None:
        """Where the mask or the offsets of a feature of varying shape go, if it gets either."""
        if path in self._pads:
            kind = "" if self.options.padded is True else "mask"
        else:
            kind = "offsets" if self.options.flat else ""
        if not kind:
            return None
        found, name = (*path[:-1], f"{path[-1]}_{kind}"), nests.joined(path)
        if self.chosen.supervised:
            raise UsageError(
                f"as_supervised leaves no place for '{name}_{kind}'. Use labels=[...] instead."
            )
        if any(other[: len(found)] == found for other in self.chosen.wanted):
            raise UsageError(
                f"The dataset has its own '{name}_{kind}'. Leave it out with features=[...]."
            )
        return found

    def check_pads(self, fixed: Collection[KeyPath]) -> None:
        """Refuses a `Pad` that was given by name for nothing that varies."""
        for name in self.options.padded if isinstance(self.options.padded, Mapping) else ():
            if self.chosen.wanted.intersection(matching(name, self.chosen.paths)).issubset(fixed):
                raise UsageError(f"'{name}' has one shape in every example. Drop its Pad.")


def _float_type(given: object) -> np.dtype:
    # TensorFlow's types know their NumPy type, and its "float" is float32.
    named = cast(npt.DTypeLike, getattr(given, "as_numpy_dtype", given))
    with contextlib.suppress(TypeError):
        dtype = FLOAT32 if isinstance(named, str) and named == "float" else dtype_of(named)
        if dtype.name in ("float32", "float16", "bfloat16"):
            return dtype
    raise UsageError(f"dtype must be float32, float16 or bfloat16. Got {given!r}.")
