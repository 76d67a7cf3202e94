"""The order is known in advance, so a cold disk or a server can be asked for the bytes early."""

import time
from collections.abc import Callable

import numpy as np

from scitfds.loading.splits.examples import Examples

_AHEAD_BYTES = 128 << 20
_MOST_RECORDS = 1 << 16
_SAMPLE = 8
# Warm reads must not pay for this, so they are looked at only now and then.
_WARM_SECONDS = 0.05


class Lookahead:
    """Threads need no lock: at worst, two ask for the same bytes."""

    def __init__(
        self, examples: Examples, rows_of: Callable[[range], np.ndarray], rows_a_step: int
    ) -> None:
        self._examples, self._rows_of = examples, rows_of
        rows = min(_MOST_RECORDS, len(examples), _AHEAD_BYTES // max(1, examples.stored_bytes))
        self._window = max(2, rows // rows_a_step)
        self._asked_until, self._warm_until = 0, 0.0

    def reach(self, step: int) -> None:
        lead = self._asked_until - step
        if self._window // 2 < lead <= 2 * self._window or time.monotonic() < self._warm_until:
            return
        steps = range(step + lead if 0 < lead <= self._window else step, step + self._window)
        self._asked_until = steps.stop
        if self._examples.is_ready(self._rows_of(steps[-1:])[-_SAMPLE:]):
            self._warm_until = time.monotonic() + _WARM_SECONDS
        else:
            self._examples.expect(self._rows_of(steps))
