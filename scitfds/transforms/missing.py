"""Fill values that are still stored become NaN before any arithmetic is done on them."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from scitfds.storage.schema import Feature
from scitfds.transforms.base import FILL_ROW, Lookup, Place, Transform
from scitfds.transforms.fusable import Chains, Fusable
from scitfds.transforms.scaling import every_value, exact_type, has_table

_FLOAT32 = np.dtype(np.float32)


def masked(values: np.ndarray, fills: Sequence[float]) -> np.ndarray:
    floats = values.astype(exact_type(values.dtype))
    with np.errstate(over="ignore"):
        for fill in fills:
            floats[values == fill] = np.nan
    floats[np.isinf(floats)] = np.nan
    return floats


def masking(chain: Sequence[Transform], fills: Callable[[], tuple[float, ...]]) -> list[Transform]:
    """With the first transform that would change a fill value told of them."""
    found = list(chain)
    place = next((n for n, transform in enumerate(chain) if transform.changes_values), None)
    if place is not None and (some := fills()):
        found[place] = Masked(chain[place], some)
    return found


@dataclasses.dataclass(frozen=True)
class Masked(Fusable):
    """A transform of a feature that has `fills`. The loader puts it in that transform's place."""

    transform: Transform
    fills: tuple[float, ...]
    feature: str = ""  # whose they are, if not the transform's own

    @property
    def is_noise(self) -> bool:  # type: ignore[override]
        return self.transform.is_noise

    @property
    def sees_others(self) -> bool:  # type: ignore[override]
        return cast(Fusable, self.transform).sees_others

    @property
    def fingerprint(self) -> str:
        return self.transform.fingerprint and f"{self.transform.fingerprint} without {self.fills}"

    def plan(self, chains: Chains, place: Place) -> None:
        from scitfds.transforms.kernels import values
        from scitfds.transforms.passes import Stage

        chain = chains[self.feature or place.name]
        if chain.dtype.kind in "iuf":
            working = exact_type(chain.dtype)
            with np.errstate(over="ignore"):
                fills = np.array(self.fills, chain.dtype if chain.dtype.kind == "f" else working)
            for fill in fills.astype(working)[:, None]:
                chain.compute(Stage(values.mask, working, working, fill))
        cast(Fusable, self.transform).plan(chains, place)

    def lookup(self, feature: Feature, dtype: np.dtype) -> Lookup | None:
        if has_table(feature):
            table = masked(every_value(feature.dtype), self.fills)
            return self.transform.after(Lookup(_FLOAT32, lambda _: table), feature, dtype)
        found = self.transform.lookup(feature, dtype)
        if not (found and found.affine) or len(self.fills) > 1:
            return None
        terms = found.affine.terms.copy()
        terms[FILL_ROW] = self.fills[0]
        return dataclasses.replace(found, affine=found.affine._replace(terms=terms))
