"""The options that every way of loading shares. `scitfds.batches` documents them."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import numpy.typing as npt

from scitfds.errors import UsageError
from scitfds.loading.budget import Budget
from scitfds.loading.finishing.pad import Pad
from scitfds.loading.order.patches import Patches
from scitfds.loading.order.ranks import Rank, Share
from scitfds.loading.order.windows import Windows
from scitfds.support.arguments import names_of_features, switch, whole_number
from scitfds.support.machine import usable_cores
from scitfds.transforms.base import Transform

# Room for eight batches of four CosmoFlow cubes in float32.
DEFAULT_MEMORY_BUDGET = 1 << 30

OneTransform: TypeAlias = Transform | Callable[..., npt.ArrayLike]
_Chain: TypeAlias = OneTransform | Sequence[OneTransform]
Transforms: TypeAlias = (
    Mapping[str, _Chain] | Mapping[tuple[str, ...], _Chain] | Mapping[str | tuple[str, ...], _Chain]
)
FloatTypes: TypeAlias = npt.DTypeLike | Mapping[str, npt.DTypeLike]


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Options:
    batch_size: int
    shuffle: bool = False
    seed: int = 0
    block_size: int = 1
    epochs: int | None = 1
    drop_remainder: bool = False
    rank: Rank = None
    world_size: int | None = None
    start_step: int = 0
    features: Sequence[str] | None = None
    labels: Sequence[str] | None = None
    as_supervised: bool = False
    transforms: Transforms | None = None
    dtype: FloatTypes | None = None
    padded: bool | Pad | Mapping[str, Pad] = False
    flat: bool = False
    stack: Mapping[str, Sequence[str]] | None = None
    windows: Windows | None = None
    patches: Patches | None = None
    subset: npt.ArrayLike | None = None
    weights: npt.ArrayLike | None = None
    balance: str | None = None
    bucket: str | None = None
    origin: bool = False
    threads: int | None = None
    prefetch: int | None = None
    memory_budget: int = DEFAULT_MEMORY_BUDGET
    reshuffle_each_iteration: bool = True
    share: Share = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "share", Share.of(self.rank, self.world_size))
        least = dict.fromkeys(("batch_size", "block_size", "memory_budget"), 1)
        least |= {"start_step": 0, "seed": -(2**63)}
        optional = {"epochs": 1, "threads": 1, "prefetch": 0}
        least |= {name: low for name, low in optional.items() if getattr(self, name) is not None}
        for name, low in least.items():
            object.__setattr__(self, name, whole_number(name, getattr(self, name), low))
        for name in (field.name for field in dataclasses.fields(self) if field.type is bool):
            object.__setattr__(self, name, switch(name, getattr(self, name)))
        if self.as_supervised and self.labels is not None:
            raise UsageError("Give either as_supervised or labels, not both.")
        if self.as_supervised and self.origin:
            raise UsageError("as_supervised leaves no place for origin. Use labels=[...] instead.")
        if self.balance is not None and self.weights is not None:
            raise UsageError("balance is a short form of weights. Give one of the two.")
        for name in ("balance", "bucket"):
            if not isinstance(given := getattr(self, name), str | None):
                raise UsageError(f"{name} must be the name of a feature. Got {given!r}.")
        for name, kind in (("windows", Windows), ("patches", Patches)):
            if not isinstance(given := getattr(self, name), kind | None):
                raise UsageError(f"{name} must be a scitfds.{kind.__name__}. Got {given!r}.")
        if self.transforms is not None and not isinstance(self.transforms, Mapping):
            raise UsageError("transforms must be a dict from a feature's name to its transform.")
        if self.bucket is not None and (self.windows or self.block_size > 1):
            raise UsageError("bucket takes single examples. Drop it, or windows and block_size.")
        self._check_forms()

    def _check_forms(self) -> None:
        if isinstance(self.padded, np.bool_):
            object.__setattr__(self, "padded", bool(self.padded))
        is_by_feature = isinstance(self.padded, Mapping)
        if isinstance(self.padded, Mapping):
            is_valid = all(isinstance(pad, Pad) for pad in self.padded.values())
        else:
            is_valid = isinstance(self.padded, bool | Pad)
        if not is_valid:
            raise UsageError(
                "padded must be True or False, a scitfds.Pad such as Pad(to=64), or a dict of "
                f"those by feature. Got {self.padded!r}."
            )
        if self.flat and self.padded and not is_by_feature:
            raise UsageError("Give either flat or padded, or name the features to pad in a dict.")
        if self.stack is not None:
            is_named = isinstance(self.stack, Mapping)
            if not (is_named and all(isinstance(name, str) and name for name in self.stack)):
                raise UsageError(
                    f"stack must be a dict such as {{'x': ['a', 'b']}}. Got {self.stack!r}."
                )
            stacks = {k: names_of_features(f"The stack '{k}'", v) for k, v in self.stack.items()}
            object.__setattr__(self, "stack", stacks)

    @property
    def stacked(self) -> Mapping[str, Sequence[str]]:
        return self.stack or {}

    @property
    def picks_examples(self) -> bool:
        """True with an option that needs the examples' numbers, and so random access."""
        picks = self.subset, self.weights, self.balance, self.bucket, self.patches
        return self.origin or any(given is not None for given in picks)

    @property
    def budget(self) -> Budget:
        return Budget(self.memory_budget, self.threads or usable_cores(), self.prefetch)

    def alone(self) -> "Options":
        """Without what a subclass adds, which may be large or may not pickle."""
        return Options(**{name: getattr(self, name) for name in keywords_of(Options)})


def keywords_of(declared: type[Options]) -> list[str]:
    return [field.name for field in dataclasses.fields(declared) if field.init]
