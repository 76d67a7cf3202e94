"""The iterable that `scitfds.batches` returns."""

import contextlib
import functools
import os
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence

import numpy as np

from scitfds.errors import UsageError
from scitfds.loading.absent import check_present
from scitfds.loading.assembly import feed_of
from scitfds.loading.feed import Feed
from scitfds.loading.finishing.finisher import Batch, BatchFunction, Finisher
from scitfds.loading.finishing.forms import OvergrownError, Room
from scitfds.loading.finishing.reading import Reading
from scitfds.loading.finishing.request import Request
from scitfds.loading.options import Options
from scitfds.loading.order.schedule import Passes
from scitfds.loading.pickling import builds_of, reopened
from scitfds.loading.prefetching import prefetched
from scitfds.loading.splits.mixture import Folders, Mixture
from scitfds.loading.states import POOL, State, States
from scitfds.loading.workers import Progress, check_own_share, this_worker
from scitfds.storage.meaning.stored import known_fills
from scitfds.storage.slices import SplitSpec
from scitfds.support.garbage import without_collections

# A pass over less is done before threads have started.
_LITTLE_BYTES = 1 << 20
# Steps with users' functions share a call for so long.
_QUICK_SECONDS = 0.002
_LEEWAY = 2  # for a call whose padding is more than was expected


class Batches:
    """Each `for` over it is the next epoch, or the next `epochs` of them."""

    @without_collections()
    def __init__(
        self,
        folders: Folders,
        split: SplitSpec,
        options: Options,
        function: BatchFunction | None,
        builds: Sequence[str] = (),
        pool: int | None = None,
    ) -> None:
        """`builds` and `pool` are those of the batches that these are a copy of."""
        self._mixture = mixture = Mixture.open(folders, split, options.memory_budget)
        self._arguments = folders, split, options, function, builds_of(mixture.datasets, builds)
        self._options, self._function = options, function
        paths, keys = [f.path for f in mixture.features], mixture.supervised_keys
        check_present(mixture.datasets[0], split, options)
        request = Request(paths, keys, options, lambda name: known_fills(mixture.fills, name))
        reading = Reading.of(request, mixture.features, mixture)
        mixture.check_readable(
            reading.features, every=options.features is None and not options.as_supervised
        )
        self._windows = mixture.windows(options.windows)
        self._feed_with = functools.partial(feed_of, mixture, reading, self._windows, options)
        self.feed = self._feed_with(pool)
        self._finisher_of = functools.partial(Finisher, request, reading)
        self._finisher = self._finisher_of(self.feed)
        # The most that a batch has taken, and a mean of the latest: buckets differ widely.
        self._batch_bytes = self._usual_bytes = 0
        self._step_seconds = _QUICK_SECONDS
        self._passes, self._step = Passes(self.feed.schedule), options.start_step
        self._latest_pass, self._made_in, self._progress = 0, os.getpid(), Progress()

    def __len__(self) -> int:
        """The batches that the next `for` gives."""
        if self.feed.schedule.stop_step is None:
            raise TypeError("With epochs=None the batches have no end, and so no len().")
        self._catch_up()
        return len(self._passes.upcoming)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Batch]:
        options = self._options
        options.share.confirm(options.rank, options.world_size)
        self._catch_up()
        if not this_worker():
            self._progress.write(0, 0)
        steps = self._passes.begin()
        self._step, self._latest_pass = steps.start, self._latest_pass + 1
        return self._run(steps.start, steps.stop, self._latest_pass)

    def state_dict(self) -> State:
        """Where the latest loop stands, as plain JSON. It is the same on every rank."""
        if self._catch_up() and self._step % self.feed.schedule.steps_per_epoch:
            raise UsageError(
                "A DataLoader's worker reads ahead of your loop, so the batches cannot say where "
                "that stands in mid-epoch. Use num_workers=0, or resume with start_step."
            )
        return States(self._mixture, self.feed.schedule, self._windows).at(self._step)

    def load_state_dict(self, state: Mapping[str, int | str]) -> None:
        """Makes the next `for` continue where `state_dict` was taken."""
        feed, pool = self.feed, state.get(POOL) if isinstance(state, Mapping) else None
        if isinstance(pool, int) and pool > 0 and pool != _pool_of(feed):
            feed = self._feed_with(pool)
        step = States(self._mixture, feed.schedule, self._windows).step_of(state)
        if feed is not self.feed:
            self.feed, self._finisher = feed, self._finisher_of(feed)
        self.seek(step)

    @property
    def steps_per_epoch(self) -> int:
        return self.feed.schedule.steps_per_epoch

    def seek(self, step: int) -> None:
        """Makes the next `for` begin at this step, counted over all epochs."""
        self._step = self._passes.next_start = step
        self._latest_pass += 1
        self._progress.write(0, 0)

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        self._catch_up()
        place = self._step, self._passes.next_start, self._made_in, self._progress
        return reopened, (Batches._copy, (*self._arguments, _pool_of(self.feed)), *place)

    @classmethod
    def _copy(
        cls, arguments: tuple, step: int, next_start: int, made_in: int, progress: Progress
    ) -> "Batches":
        copy = cls(*arguments)
        copy._step, copy._passes.next_start = step, next_start
        copy._made_in, copy._progress = made_in, progress
        return copy

    def _catch_up(self) -> bool:
        """True if the latest loop was that of a copy in a `DataLoader`'s worker."""
        if reached := self._progress.read():
            self._step, self._passes.next_start = reached
        return reached is not None and not this_worker()

    def _run(self, step: int, stop: int, number: int) -> Iterator[Batch]:
        is_in_worker = this_worker() is not None
        while step < stop:
            planned_for, owner = self._batch_bytes, os.getpid()
            # Here, since a worker may inherit a loop that has begun.
            check_own_share(self._options, is_copy=self._made_in != owner)
            with contextlib.closing(self._start(step, stop)) as results:
                for batches in results:
                    if not batches:
                        break
                    batches.reverse()
                    while batches:
                        step += 1
                        if number == self._latest_pass:
                            self._step = step
                            if step > self._passes.next_start:
                                self._passes.reach(step - 1)
                            if is_in_worker:
                                self._progress.write(step, self._passes.next_start)
                        yield batches.pop()
                    # Start again after a fork, which leaves the threads behind, or if batches grew.
                    if os.getpid() != owner or self._batch_bytes > 1.5 * planned_for:
                        break

    def _start(self, start: int, stop: int) -> Generator[list[Batch], None, None]:
        """Until one batch has shown how large they are, only that one is made."""
        if not self._batch_bytes:
            return prefetched([functools.partial(self._make, range(start, start + 1))], 1, 1)
        has_function = self._function is not None or not self._finisher.takes_several_steps
        is_little = (stop - start) * self._usual_bytes <= min(_LITTLE_BYTES, self.feed.call_room)
        if is_little and self.feed.is_in_memory and not has_function:
            return (self._make(steps) for steps in [range(start, stop)])
        _, working, ready = self.feed.pace(self._batch_bytes, 1 if has_function else None)

        def calls() -> Iterator[range]:
            steps = range(start, start)
            while steps.stop < stop:
                together = self.feed.pace(self._usual_bytes).steps
                if has_function:  # which may be slow, and must then be spread over the threads
                    quick = int(_QUICK_SECONDS / self._step_seconds)
                    together = min(together, quick or 1) if self.feed.is_in_memory else 1
                yield (steps := range(steps.stop, min(steps.stop + together, stop)))

        jobs = (functools.partial(self._make, steps) for steps in calls())
        return prefetched(jobs, working, working + ready)

    def _make(self, steps: range) -> list[Batch]:
        """Empty if these steps are too large for one call. Later ones then have fewer."""
        options, begun = self._options, time.perf_counter()
        size, batches = len(steps) if self._finisher.takes_several_steps else 1, list[Batch]()
        for first in range(0, len(steps), size):
            draw = self.feed.draw(some := steps[first : first + size])
            read = functools.partial(self.feed.read, some, draw)
            room = Room(_LEEWAY * self.feed.call_room) if len(some) > 1 else Room()
            try:
                batches += self._finisher.batches(draw, read, room)
            except OvergrownError as error:
                self._usual_bytes = max(self._usual_bytes, _LEEWAY * error.nbytes // len(some))
                return []
        if self._function is not None:
            seeds = ([options.seed % 2**64, step, options.share.rank] for step in steps)
            batches = [
                self._function(one, np.random.default_rng(seed))
                for one, seed in zip(batches, seeds, strict=True)
            ]
        self._step_seconds = (time.perf_counter() - begun) / len(steps)
        made = _bytes_in(batches[-1]) // max(1, draw.bounds[-1] - draw.bounds[-2])
        nbytes = max(self.feed.source.example_bytes, made) * options.batch_size
        self._usual_bytes += (nbytes - self._usual_bytes) // (8 if self._usual_bytes else 1)
        self._batch_bytes = max(self._batch_bytes, nbytes)
        return batches


def _pool_of(feed: Feed) -> int | None:
    return feed.schedule.pools.size if feed.schedule.pools else None


def _bytes_in(batch: Batch) -> int:
    if (nbytes := getattr(batch, "nbytes", None)) is not None:
        return nbytes
    children = batch.values() if isinstance(batch, Mapping) else batch
    return sum(map(_bytes_in, children)) if isinstance(batch, Mapping | tuple | list) else 0
