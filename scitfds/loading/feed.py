"""The core that every framework reads through."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from scitfds.loading.budget import Budget
from scitfds.loading.cuts import Cut, regions_at
from scitfds.loading.order.schedule import NO_DRAW, NO_END, Draw, Schedule
from scitfds.loading.sources.base import CALL_BYTES, MOST_CALL_BYTES, BatchSource, Read
from scitfds.loading.sources.memory import InMemory
from scitfds.support.types import Region

_MOST_STEPS_A_CALL = 256
# A short pass is still shared out among the threads, down to this.
_FEW_STEPS_A_CALL = 32
_CALLS_A_THREAD = 4
_HEADROOM = 128 << 20
# The most that is reckoned with, for compressed features of varying shape.
_LIKELY_INFLATION = 32


class Pace(NamedTuple):
    steps: int  # to a call
    working: int  # calls
    ready: int


@dataclasses.dataclass(frozen=True)
class Feed:
    """A source of examples, and the schedule by which to draw them.

    Attributes:
        budget: What is left for batches.
        reach: It is told each step that has been reached, to prepare for later ones.
        kept: The part of the source that keeps examples in memory, if it keeps all features.
        parts: Sources of the past and of the future of windows, if those are best read apart.
    """

    source: BatchSource
    schedule: Schedule
    budget: Budget
    reach: Callable[[int], None] | None
    kept: InMemory | None
    parts: Sequence[BatchSource]
    cuts: Sequence[Cut]
    check_unchanged: Callable[[], None]

    def draw(self, steps: range) -> Draw:
        """Batches of no rows are cut from one example, which shows their shapes."""
        draw = self.schedule.draw(steps)
        if len(draw.examples):
            return draw
        one = np.full(1, self.schedule.sampler.any_example)
        return draw._replace(examples=one, tickets=one)

    def read(self, steps: range, draw: Draw, part: int | None = None) -> Read:
        """What the schedule drew for some steps, or one part of those windows."""
        if steps and not part and steps[-1] % self.schedule.steps_per_epoch < len(steps):
            self.check_unchanged()
        regions, added = dict[str, Region](), Read()
        for cut in self.cuts:
            regions |= regions_at(cut.placings, cut.shape, corners := cut.corners(draw))
            added |= {cut.name: corners} if cut.name else {}
        values = (self.source if part is None else self.parts[part]).read(draw.examples, regions)
        if steps and self.reach and not self.is_in_memory:
            self.reach(steps.stop)
        return values | added if added else values

    def blank(self, part: int | None = None) -> Read:
        """No examples, for their types and shapes."""
        return self.read(range(0), NO_DRAW, part)

    @property
    def is_in_memory(self) -> bool:
        return self.kept is not None and self.kept.is_warm

    @property
    def call_room(self) -> int:
        """Each thread has a call ready, and one under way with what it has read."""
        memory, threads, _ = self.budget
        return max(memory // 8, (memory - _HEADROOM) // 4) // threads

    def pace(self, batch_bytes: int, most_steps: int | None = None, is_warm: bool = False) -> Pace:
        """`is_warm`: for a pace that is never changed, and so is that of later epochs."""
        (_, threads, prefetch), batch_bytes = self.budget, max(1, batch_bytes)
        room = min(MOST_CALL_BYTES, self.call_room)
        is_held = self.is_in_memory or (is_warm and self.kept)
        wanted = MOST_CALL_BYTES if is_held else self.source.call_bytes
        stored = self.source.example_bytes
        decoded = max(stored, min(self.source.varying_bytes, _LIKELY_INFLATION * stored))
        read_bytes = decoded * self.schedule.options.batch_size
        few = min(_FEW_STEPS_A_CALL, CALL_BYTES // read_bytes)
        even = max(few, (self.schedule.stop_step or NO_END) // (_CALLS_A_THREAD * threads))
        limits = (
            room // batch_bytes,
            min(room, wanted) // read_bytes,
            even,
            most_steps or _MOST_STEPS_A_CALL,
        )
        steps = max(1, min(limits))
        working, ready = self.budget.in_flight(batch_bytes * steps)
        return Pace(steps, working, ready if prefetch is None else -(-prefetch // steps))
