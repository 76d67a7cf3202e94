"""The order is known in advance, so a cold disk or a server can be asked for the bytes early."""

import time
from collections.abc import Callable

import numpy as np

from scitfds.storage.records import Selection

_AHEAD_BYTES = 128 << 20
_MOST_RECORDS = 1 << 16
_SAMPLE = 8
# Warm reads must not pay for this, so they are looked at only now and then.
_WARM_SECONDS = 0.05


class Lookahead:
    """Threads need no lock: at worst, two ask for the same bytes."""

    def __init__(
        self, records: Selection, rows_of: Callable[[range], np.ndarray], rows_a_step: int
    ) -> None:
        self._records, self._rows_of = records, rows_of
        rows = min(_MOST_RECORDS, len(records), _AHEAD_BYTES // max(1, records.record_bytes))
        self._window = max(2, rows // rows_a_step)
        self._asked_until, self._warm_until = 0, 0.0

    def reach(self, step: int) -> None:
        lead = self._asked_until - step
        if self._window // 2 < lead <= 2 * self._window or time.monotonic() < self._warm_until:
            return
        steps = range(step + lead if 0 < lead <= self._window else step, step + self._window)
        self._asked_until = steps.stop
        sample = self._records.frames(self._rows_of(steps[-1:])[-_SAMPLE:])
        if all(some.owner.store.is_ready(some.frames) for some in sample):
            self._warm_until = time.monotonic() + _WARM_SECONDS
            return
        for some in self._records.frames(self._rows_of(steps)):
            some.owner.store.expect(some.frames)
