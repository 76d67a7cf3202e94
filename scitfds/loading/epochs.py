"""The iterable that `scitfds.batches` returns."""

import contextlib
import functools
import os
from collections.abc import Generator, Iterator, Mapping

import numpy as np

from scitfds.errors import UsageError
from scitfds.loading.feed import Feed
from scitfds.loading.finishing import Batch, BatchFunction, Finisher
from scitfds.loading.mixture import Folders, Mixture
from scitfds.loading.options import Options
from scitfds.loading.order import Passes
from scitfds.loading.prefetching import prefetched
from scitfds.loading.request import Request, leaves_in
from scitfds.storage.slices import SplitSpec
from scitfds.support import ragged
from scitfds.support.arguments import whole_number
from scitfds.support.types import Values


class Batches:
    """Each `for` over it is the next epoch, or the next `epochs` of them."""

    def __init__(
        self, folders: Folders, split: SplitSpec, options: Options, function: BatchFunction | None
    ) -> None:
        if function is not None and not callable(function):
            raise UsageError(f"map must be a function of (batch, rng). Got {function!r}.")
        self._arguments, self._function = (folders, split, options, function), function
        self._mixture = mixture = Mixture.open(folders, split, options.memory_budget)
        request = Request([f.path for f in mixture.features], mixture.supervised_keys, options)
        self._finisher = finisher = Finisher(request, mixture.features)
        mixture.check_readable(
            finisher.features, every=options.features is None and not options.as_supervised
        )
        wanted = finisher.features, finisher.lookups, mixture.windows(options.windows)
        self.feed = Feed(mixture.records, *wanted, options, mixture)
        self._batch_bytes = 0  # the most that a batch has taken
        self._passes, self._step = Passes(self.feed.schedule), options.start_step
        self._latest_pass = 0

    def __len__(self) -> int:
        """The batches that the next `for` gives."""
        if self.feed.schedule.stop_step is None:
            raise TypeError("With epochs=None the batches have no end, and so no len().")
        return len(self._passes.upcoming)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Batch]:
        steps = self._passes.begin()
        self._step, self._latest_pass = steps.start, self._latest_pass + 1
        return self._run(steps.start, steps.stop, self._latest_pass)

    def state_dict(self) -> dict[str, int | str]:
        """Where the latest loop stands, as plain JSON. It is the same on every rank."""
        content = {"content": self._mixture.digest, "selection": self.feed.schedule.sampler.digest}
        return {"step": self._step, **self._order(), **content}

    def load_state_dict(self, state: Mapping[str, int | str]) -> None:
        """Makes the next `for` continue where `state_dict` was taken."""
        if not isinstance(state, Mapping) or not {"step", *self._order()} <= state.keys():
            raise UsageError("This is not the state_dict() of scitfds.batches. Pass that.")
        # The first release saved neither, and only a manifest tells what a dataset holds.
        if state.get("selection", "") != self.feed.schedule.sampler.digest:
            raise UsageError(
                "The state was saved with another subset, other weights or other shares, so these "
                "batches would not continue it. Use the same, or start anew."
            )
        for name, ours in self._order().items():
            if state[name] != ours:
                raise UsageError(
                    f"The state was saved with {name} = {state[name]!r}, and these batches have "
                    f"{ours!r}, so they would not continue it. Use the same, or start anew."
                )
        if len({state.get("content", ""), self._mixture.digest} - {""}) > 1:
            raise UsageError(
                f"The state was saved on another dataset called {self._mixture.name}, or on "
                "another build of it. Use the same, or start anew."
            )
        self._step = self._passes.next_start = whole_number("step", state["step"], 0)  # type: ignore[arg-type]
        self._latest_pass += 1

    def __reduce__(self) -> tuple[type["Batches"], tuple[object, ...], dict[str, object]]:
        return Batches, self._arguments, {"_step": self._step, "_passes": self._passes}

    def _order(self) -> dict[str, int | str]:
        """All that decides which examples a step holds."""
        options, schedule, split = self.feed.options, self.feed.schedule, self._arguments[1]
        return {
            "dataset": self._mixture.name,
            "split": str(split),
            "examples": schedule.size,
            "windows": str(options.windows),
            "batch_size * world_size": schedule.global_batch,
            "drop_remainder": bool(options.drop_remainder),
            "shuffle": bool(options.shuffle),
            "seed": options.seed,
            "block_size": options.block_size,
        }

    def _run(self, step: int, stop: int, number: int) -> Iterator[Batch]:
        while step < stop:
            planned_for, owner = self._batch_bytes, os.getpid()
            with contextlib.closing(self._start(step, stop)) as results:
                for batches in results:
                    batches.reverse()
                    while batches:
                        step += 1
                        if number == self._latest_pass:
                            self._step = step
                            self._passes.reach(step - 1)
                        yield batches.pop()
                    # Start again after a fork, which leaves the threads behind, or if batches grew.
                    if os.getpid() != owner or self._batch_bytes > 1.5 * planned_for:
                        break

    def _start(self, start: int, stop: int) -> Generator[list[Batch], None, None]:
        """Until one batch has shown how large they are, only that one is made."""
        if not self._batch_bytes:
            return prefetched([functools.partial(self._make, range(start, start + 1))], 1, 1)
        several = self._finisher.takes_several_steps and self._function is None
        together = self.feed.steps_a_call(self._batch_bytes) if several else 1
        working, ready = self.feed.options.in_flight(self._batch_bytes * together)
        calls = (
            range(first, min(first + together, stop)) for first in range(start, stop, together)
        )
        jobs = (functools.partial(self._make, steps) for steps in calls)
        return prefetched(jobs, working, working + ready)

    def _make(self, steps: range) -> list[Batch]:
        options, draw = self.feed.options, self.feed.schedule.draw(steps)
        if not len(draw.examples):  # batches of no rows are cut from one that shows their shapes
            one = np.full(1, self.feed.schedule.sampler.any_example)
            draw = draw._replace(examples=one, tickets=one)
        batches = self._finisher.batches(draw, self.feed.read(steps, draw.examples))
        if self._function is not None:
            rng = np.random.default_rng([options.seed % 2**64, steps.start, options.rank])
            batches = [self._function(batches[0], rng)]
        example_bytes = max(
            self.feed.source.example_bytes, _bytes_in(batches[0]) // max(1, draw.bounds[1])
        )
        self._batch_bytes = max(self._batch_bytes, example_bytes * options.batch_size)
        return batches


def _bytes_in(batch: Batch) -> int:
    leaves: Iterator[Values] = leaves_in(batch)
    return sum(getattr(x, "nbytes", 0) for leaf in leaves for x in ragged.arrays_in(leaf))
