"""The options that every way of loading shares. `scitfds.load` documents them."""

import dataclasses
import operator
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from scitfds.errors import UsageError
from scitfds.support.machine import usable_cores

if TYPE_CHECKING:
    from scitfds.loading.windows import Windows

# Room for eight batches of four CosmoFlow cubes in float32.
DEFAULT_MEMORY_BUDGET = 1 << 30


def whole_number(name: str, value: Any, least: int) -> int:
    try:
        if not isinstance(value, bool) and least <= operator.index(value) < 2**63:
            return operator.index(value)
    except TypeError:
        pass
    raise UsageError(f"{name} must be a whole number from {least} to 2**63 - 1. Got {value!r}.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    batch_size: int
    shuffle: bool = False
    seed: int = 0
    block_size: int = 1
    epochs: int | None = 1
    drop_remainder: bool = False
    rank: int = 0
    world_size: int = 1
    start_step: int = 0
    features: Sequence[str] | None = None
    labels: Sequence[str] | None = None
    as_supervised: bool = False
    transforms: Mapping[str, Any] | None = None
    dtype: Any = None
    padded: bool = False
    windows: "Windows | None" = None
    engine: str = "auto"
    threads: int | None = None
    prefetch: int | None = None
    memory_budget: int = DEFAULT_MEMORY_BUDGET

    def __post_init__(self) -> None:
        least = dict.fromkeys(("batch_size", "block_size", "world_size", "memory_budget"), 1)
        least |= {"rank": 0, "start_step": 0, "seed": -(2**63)}
        optional = {"epochs": 1, "threads": 1, "prefetch": 0}
        least |= {name: low for name, low in optional.items() if getattr(self, name) is not None}
        for name, low in least.items():
            object.__setattr__(self, name, whole_number(name, getattr(self, name), low))
        if self.rank >= self.world_size:
            raise UsageError(f"rank must be below world_size={self.world_size}. Got {self.rank}.")
        if self.engine not in ("auto", "indexed", "graph"):
            raise UsageError(f"engine must be 'auto', 'indexed' or 'graph'. Got {self.engine!r}.")
        if self.as_supervised and self.labels is not None:
            raise UsageError("Give either as_supervised or labels, not both.")
        if self.transforms is not None and not isinstance(self.transforms, Mapping):
            raise UsageError("transforms must be a dict from a feature's name to its transform.")

    @property
    def num_threads(self) -> int:
        return self.threads or usable_cores()

    def in_flight(self, batch_bytes: int) -> tuple[int, int]:
        """How many batches to work on at once, and how many to keep ready."""
        # One more is in the consumer's hands.
        room = max(1, self.memory_budget // max(1, batch_bytes) - 1)
        working = max(1, min(self.num_threads, (room + 1) // 2))
        ready = min(self.num_threads, room - working) if self.prefetch is None else self.prefetch
        return working, ready
