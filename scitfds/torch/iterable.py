"""The iterable that `scitfds.torch.loader` returns."""

import dataclasses
import itertools
import math
import sys
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NoReturn, cast

from scitfds.errors import UsageError
from scitfds.loading.api import BatchesCall
from scitfds.loading.epochs import Batches
from scitfds.loading.finishing.finisher import BatchFunction
from scitfds.loading.order.ranks import Share
from scitfds.loading.states import State
from scitfds.loading.workers import this_worker
from scitfds.support.arguments import whole_number
from scitfds.support.console import warn
from scitfds.torch.trainer import TrainerProgress, trainer_behind

if TYPE_CHECKING:
    from scitfds.torch.tensors import TensorBatch, ToTensors

_NOT_A_DATASET = "scitfds.torch.loader takes the place of a DataLoader, and has threads of its own."


class Loader:
    """`Batches` that follow the framework's rank and epoch.

    It is no `DataLoader`: Lightning and Accelerate take one of those apart and build it anew, with
    a sampler that would share out the examples a second time.
    """

    batch_sampler = None  # Lightning reads it of whatever has a `sampler`

    def __init__(self, call: BatchesCall, to_tensors: "ToTensors") -> None:
        if to_tensors.runs_on_threads:
            call = dataclasses.replace(call, map=cast(BatchFunction, to_tensors))
        self._call, self._to_tensors, self._batches = call, to_tensors, call.batches()
        self._length = _loop_length(call, self._batches)
        # What the next loop has been told, until it begins.
        self._epoch: int | None = None
        self._resumed_at: int | None = call.start_step or None

    @property
    def sampler(self) -> "Loader":
        """Where frameworks, and loops that were written for a `DataLoader`, call `set_epoch`."""
        return self

    def __len__(self) -> int:
        # Lightning counts a resumed epoch from its start, and takes one length for all epochs.
        self._follow_rank()
        if self._call.epochs is None:
            return len(self._batches)  # which says why there is none
        return self._length

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: object) -> NoReturn:
        raise UsageError(
            f"{_NOT_A_DATASET} Loop over it directly, or give the DataLoader scitfds.data_source."
        )

    def __iter__(self) -> Iterator["TensorBatch"]:
        # A generator, so that nothing moves before the first batch: Lightning calls `iter` to try
        # a loader, and again before it names the epoch.
        if this_worker():
            raise UsageError(
                f"{_NOT_A_DATASET} Loop over it directly, or give the DataLoader num_workers=0."
            )
        self._follow_rank()
        self._to_tensors.begin_loop()
        trainer = trainer_behind(sys._getframe().f_back)
        if trainer and trainer.is_training:
            yield from self._training_under(trainer)
            return
        if trainer:
            self.set_epoch(trainer.epoch)
        if self._is_epoch_over():
            self._epoch = None
            return
        if (start := self._start()) is not None:
            self._batches.seek(start)
        self._epoch = self._resumed_at = None
        yield from self._to_tensors.on_arrival(self._batches)

    def set_epoch(self, epoch: int) -> None:
        """Makes the next `for` that epoch, or what is left of it after `load_state_dict`."""
        epoch = whole_number("epoch", epoch, 0)
        if self._call.reshuffle_each_iteration:
            self._epoch = epoch

    def state_dict(self) -> State:
        """Where the latest loop stands, as plain JSON. It is the same on every rank."""
        self._follow_rank()
        start = self._start()
        return self._batches.state_dict() | ({} if start is None else {"step": start})

    def load_state_dict(self, state: Mapping[str, int | str]) -> None:
        """Makes the next `for` continue where `state_dict` was taken."""
        self._follow_rank()
        try:
            self._batches.load_state_dict(state)
        except UsageError as error:
            # A Trainer's count places the loader, and its user has no way to leave the state out.
            if (trainer := trainer_behind(sys._getframe().f_back)) is None:
                raise
            if not trainer.reloads:
                warn(f"Training resumes with other batches than the saved run would get. {error}")
            return
        self._resumed_at = int(state["step"])
        if self._start() != self._resumed_at:  # an earlier `set_epoch` gives way
            self._epoch = None

    def _follow_rank(self) -> None:
        """The process may have joined others since the last use, or the loader have been sent."""
        if Share.of(self._call.rank, self._call.world_size) == self._call.share:
            return
        state, call = self._batches.state_dict(), dataclasses.replace(self._call)
        batches = call.batches()
        length = _loop_length(call, batches)
        if self._resumed_at is None:
            if call.reshuffle_each_iteration:
                batches.seek(math.ceil(int(state["step"]) / self._length) * length)
        elif self._resumed_at != call.start_step:
            batches.load_state_dict(state)  # which refuses it if steps now hold other examples
        self._call, self._batches, self._length = call, batches, length

    def _start(self) -> int | None:
        """The first step of the next loop. None if it just follows the latest."""
        step = self._resumed_at
        if self._epoch is None:
            return step
        first = self._epoch * self._length
        return step if step is not None and first <= step <= first + self._length else first

    def _is_epoch_over(self) -> bool:
        """True for a state that was taken at the last batch of the epoch that is asked for."""
        if self._epoch is None or self._call.epochs is None:
            return False
        return self._resumed_at == (self._epoch + 1) * self._length

    def _training_under(self, trainer: TrainerProgress) -> Iterator["TensorBatch"]:
        if self._resumed_at and not trainer.batches:
            raise UsageError(
                f"The loader was told to start at step {self._resumed_at}, and this Trainer is at "
                "its first batch. Drop start_step or load_state_dict, and resume with "
                "trainer.fit(..., ckpt_path=...)."
            )
        self._epoch = self._resumed_at = None
        length = None if self._call.epochs is None else self._length
        for first, count in trainer.stretches(length, self._call.reshuffle_each_iteration):
            self._batches.seek(first)
            yield from itertools.islice(self._to_tensors.on_arrival(self._batches), count)


def _loop_length(call: BatchesCall, batches: Batches) -> int:
    """A loop without end counts as one epoch."""
    return batches.steps_per_epoch * (call.epochs or 1)
