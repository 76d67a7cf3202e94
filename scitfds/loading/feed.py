"""The core that every framework reads through."""

import dataclasses
from typing import NamedTuple

import numpy as np

from scitfds.loading.budget import Budget
from scitfds.loading.lookahead import Lookahead
from scitfds.loading.order.schedule import Draw, Schedule
from scitfds.loading.sources.base import MOST_CALL_BYTES, BatchSource, Read, Regions

_MOST_STEPS_A_CALL = 256
# A short pass is still shared out among the threads, down to this.
_FEW_STEPS_A_CALL = 32
_CALLS_A_THREAD = 4


class Pace(NamedTuple):
    steps: int  # to a call
    working: int  # calls
    ready: int


@dataclasses.dataclass(frozen=True)
class Feed:
    """A source of examples, and the schedule by which to draw them.

    Attributes:
        budget: What is left for batches.
    """

    source: BatchSource
    schedule: Schedule
    budget: Budget
    lookahead: Lookahead

    def draw(self, steps: range) -> Draw:
        """Batches of no rows are cut from one example, which shows their shapes."""
        draw = self.schedule.draw(steps)
        if len(draw.examples):
            return draw
        one = np.full(1, self.schedule.sampler.any_example)
        return draw._replace(examples=one, tickets=one)

    def read(self, steps: range, examples: np.ndarray, regions: Regions | None = None) -> Read:
        """The examples that the schedule drew for some steps."""
        values = self.source.read(examples, regions)
        self.lookahead.reach(steps.stop)
        return values

    def pace(self, batch_bytes: int, most_steps: int | None = None) -> Pace:
        memory, threads, prefetch = self.budget
        read_bytes = self.source.example_bytes * self.schedule.options.batch_size
        room = min(MOST_CALL_BYTES, memory // (8 * threads))
        affordable = min(self.source.call_bytes // read_bytes, room // max(1, batch_bytes))
        even = max(_FEW_STEPS_A_CALL, self.schedule.steps_per_epoch // (_CALLS_A_THREAD * threads))
        steps = max(1, min(affordable, even, most_steps or _MOST_STEPS_A_CALL))
        working, ready = self.budget.in_flight(batch_bytes * steps)
        return Pace(steps, working, ready if prefetch is None else -(-prefetch // steps))
