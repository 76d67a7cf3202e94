"""Where a Lightning `Trainer` stands, when it asks a loader for batches.

What it tells a loader is too little to resume by. It loads no state if the model has asked for
`estimated_stepping_batches`, saves one that is a batch ahead if the loader has no `len()`, and
names an epoch too many after each restart with `max_steps`. Its count of batches is always right.
"""

import contextlib
import math
import warnings
from types import FrameType
from typing import NamedTuple

from scitfds.errors import ScitfdsWarning

_PACKAGES = "lightning.pytorch.", "pytorch_lightning."


class TrainerProgress(NamedTuple):
    is_training: bool  # and not validating, testing or predicting
    epoch: int
    batches: int  # trained on, in all epochs
    batches_in_epoch: int
    epoch_length: float  # infinite if a loader has no end

    def next_step(self, loop_length: float) -> int:
        """For a training loader whose loops are this long."""
        if math.inf in (loop_length, self.epoch_length):
            return self.batches
        loops = math.ceil(self.epoch_length / loop_length)  # several, beside a longer loader
        return int(self.epoch * loops * loop_length) + self.batches_in_epoch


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
    epoch = trainer.current_epoch
    if 0 < length < math.inf:
        whole, rest = divmod(batches - in_epoch, length)
        if trainer.max_steps != -1 and not rest:
            epoch = whole
        if rest and not in_epoch and trainer.training and trainer.fit_loop.is_resuming:
            _warn_of_cut_epoch(batches, length)
    if trainer.overfit_batches:
        epoch = 0
    return TrainerProgress(trainer.training, epoch, batches, in_epoch, length)


def _warn_of_cut_epoch(batches: int, length: int) -> None:
    warnings.warn(
        f"Lightning resumes with a new epoch after {batches} batches, and an epoch has {length}. "
        "If max_steps or max_time stopped the run in mid-epoch, the rest of that epoch is left "
        "out. To train on it, resume with max_steps, or from a checkpoint of every_n_train_steps.",
        ScitfdsWarning,
        stacklevel=2,
    )
