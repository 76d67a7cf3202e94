"""The ways in which `lightning_runs.py` stops and restarts. An epoch has 6 steps on two ranks."""

from typing import NamedTuple

import scitfds

OPTIONS = {
    "batch_size": 10,
    "shuffle": True,
    "transforms": {"x": scitfds.transforms.RandomFlip((0, 1))},
}


class Restart(NamedTuple):
    stops: list[dict]  # for the Trainer of each run but the last
    saving: dict | None = {}  # for ModelCheckpoint. None to save by hand, after `fit`
    whole: dict = {"max_epochs": 3}  # for the last Trainer, and the unbroken run's
    both: dict = {}  # for every Trainer
    loaders: tuple[dict, ...] = ({},)
    validates: bool = False
    estimates: bool = False  # the model asks for `estimated_stepping_batches`
    grows: bool = False  # the batch size, by 1 each epoch
    fails_at: int | None = None
    halts: tuple[int, ...] = ()  # the steps after which `should_stop` is set, as `max_time` does


def _at_step(step, **more):
    return Restart([{"max_steps": step}], {"every_n_train_steps": step}, **more)


_STEPS = {"max_steps": 20}
_LIMIT = {"limit_train_batches": 4}
RESTARTS = {
    "default checkpoint": Restart([{"max_epochs": 1}, {"max_epochs": 2}]),
    "default checkpoint, validating": Restart([{"max_epochs": 1}], validates=True),
    "mid-epoch": _at_step(8, validates=True),
    "last batch": _at_step(6),
    "last batch, to max_steps": _at_step(12, whole=_STEPS),
    "max_steps": Restart([{"max_steps": 2}, {"max_steps": 9}], whole=_STEPS),
    "max_steps at an epoch's end": Restart([{"max_steps": 6}, {"max_steps": 12}], whole=_STEPS),
    "max_steps, validating": Restart([{"max_steps": 6}], whole=_STEPS, validates=True),
    "saved by hand": Restart([{"max_steps": 6}, {"max_steps": 8}], None, _STEPS),
    "saved by hand at an epoch's end": Restart([{"max_epochs": 1}], None),
    "saved after validation": Restart(
        [{"max_steps": 9}], both={"val_check_interval": 3}, validates=True
    ),
    "an error in a step": Restart([{"max_epochs": 3}], None, fails_at=8),
    "limited, last batch": _at_step(4, both=_LIMIT),
    "limited, max_steps": Restart([{"max_steps": 6}], whole=_STEPS, both=_LIMIT),
    "reloading": _at_step(8, both={"reload_dataloaders_every_n_epochs": 1}),
    "accumulating": _at_step(3, both={"accumulate_grad_batches": 4}),
    "estimating": _at_step(8, estimates=True),
    "without end": _at_step(8, whole=_STEPS, loaders=({"epochs": None},)),
    "two epochs a loop": _at_step(14, whole={"max_epochs": 2}, loaders=({"epochs": 2},)),
    "one order": _at_step(8, loaders=({"reshuffle_each_iteration": False},)),
    "beside a longer one": _at_step(10, loaders=({}, {"split": "train[:50]"})),
    "growing batches": Restart(
        [{"max_epochs": 1}], both={"reload_dataloaders_every_n_epochs": 1}, grows=True
    ),
    "cut epoch": Restart([{}, {}], whole={"max_epochs": 5}, both={"max_epochs": 5}, halts=(8, 11)),
}
