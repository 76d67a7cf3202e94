"""The core that every framework reads through."""

import dataclasses

import numpy as np

from scitfds.loading.budget import Budget
from scitfds.loading.lookahead import Lookahead
from scitfds.loading.order.schedule import Draw, Schedule
from scitfds.loading.sources.base import MOST_CALL_BYTES, BatchSource, Read, Regions

_MOST_STEPS_A_CALL = 256
# A short pass is still shared out among the threads, down to this.
_FEW_STEPS_A_CALL = 32
_CALLS_A_THREAD = 4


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

    def steps_a_call(self, batch_bytes: int) -> int:
        memory, threads, _ = self.budget
        read_bytes = self.source.example_bytes * self.schedule.options.batch_size
        room = min(MOST_CALL_BYTES, memory // (8 * threads))
        affordable = min(self.source.call_bytes // read_bytes, room // max(1, batch_bytes))
        even = self.schedule.steps_per_epoch // (_CALLS_A_THREAD * threads)
        return max(1, min(affordable, _MOST_STEPS_A_CALL, max(even, _FEW_STEPS_A_CALL)))
