"""Where a Lightning `Trainer` stands, when it asks a loader for batches.

What it tells a loader is too little to resume by. It loads no state if the model has asked for
`estimated_stepping_batches`, saves one that is a batch ahead if the loader has no `len()`, and
names an epoch too many after each restart with `max_steps`. Its count of batches is always right.
"""

import contextlib
import math
from collections.abc import Iterator
from types import FrameType
from typing import NamedTuple

from scitfds.support.console import warn

_PACKAGES = "lightning.pytorch.", "pytorch_lightning."


class TrainerProgress(NamedTuple):
    is_training: bool  # and not validating, testing or predicting
    epoch: int
    batches: int  # trained on, in all epochs
    batches_in_epoch: int
    epoch_length: int | None  # None if a loader has no end
    lead: int  # how far into `epoch` the Trainer's own began, after one that was cut short
    reloads: bool = False  # it may get another loader for each epoch

    def stretches(self, loop: int | None, moves_on: bool) -> Iterator[tuple[int, int | None]]:
        """The first step and the count of each run of batches, for a loader with loops so long.

        `moves_on` is False for one that repeats its first loop.
        """
        length, done = self.epoch_length, self.batches_in_epoch
        if length is not None and done >= length:
            return
        if loop is None or length is None:
            repeated = done if loop is None else done % loop
            yield self.batches if moves_on else repeated, None
            return
        epoch_steps = math.ceil(length / loop) * loop  # several loops, beside a longer loader
        place = self.epoch * length + self.lead + done
        end = place + loop - done % loop
        while place < end:
            epoch, within = divmod(place, length)
            count = min(end - place, length - within, loop - within % loop)
            yield epoch * epoch_steps + within if moves_on else within % loop, count
            place += count


def trainer_behind(caller: FrameType | None) -> TrainerProgress | None:
    """None unless a Trainer itself calls: a user's code in between may take batches otherwise."""
    while caller and caller.f_globals.get("__name__", "").startswith(_PACKAGES):
        # Also leaves a Lightning with other insides to `set_epoch` and `load_state_dict`.
        with contextlib.suppress(KeyError, AttributeError):
            return _progress_in(caller)
        caller = caller.f_back
    return None


def _progress_in(loop: FrameType) -> TrainerProgress:
    trainer = loop.f_locals["self"].trainer
    counts, length = trainer.fit_loop.epoch_loop.batch_progress, trainer.num_training_batches
    batches, in_epoch = counts.total.processed, counts.current.processed
    length = int(length) if 0 < length < math.inf else None
    epoch, lead = divmod(batches - in_epoch, length) if length else (trainer.current_epoch, 0)
    reloads = bool(trainer.reload_dataloaders_every_n_epochs)
    if trainer.overfit_batches:
        epoch, lead = 0, 0
    elif lead and reloads:  # earlier epochs may have had other lengths
        epoch, lead = trainer.current_epoch, 0
    elif length and lead and trainer.training and trainer.fit_loop.is_resuming and not in_epoch:
        _warn_of_cut_epoch(batches, length)
    return TrainerProgress(trainer.training, epoch, batches, in_epoch, length, lead, reloads)


def _warn_of_cut_epoch(batches: int, length: int) -> None:
    warn(
        f"Lightning resumes with a new epoch after {batches} batches, and an epoch has {length}. "
        "The loader goes on with the next batch, so none is left out. If the run was stopped in "
        f"mid-epoch, max_epochs now ends it {-batches % length} batches sooner. For whole epochs, "
        "resume from a checkpoint of ModelCheckpoint(every_n_train_steps=...)."
    )
