"""The refusal of a feature that the chosen split lacks."""

from typing import cast

from scitfds.errors import UsageError
from scitfds.loading.finishing.choosing import Nest, leaves_in
from scitfds.loading.options import Options
from scitfds.storage.described import Dataset
from scitfds.storage.slices import SplitSpec


def check_present(dataset: Dataset, split: SplitSpec, options: Options) -> None:
    if not (lacked := dataset.lacked_by(split)):
        return
    keys = dataset.supervised_keys if options.as_supervised else ()
    asked = [*leaves_in(cast("Nest[str]", keys))]
    for named in (options.features, options.labels):
        asked += [named] if isinstance(named, str) else named or ()
    for name in (name for name in lacked if name in asked):
        splits = ", ".join(dataset.absent[name].present_in)
        raise UsageError(
            f"Not every example of {split!r} has '{name}': only those of {splits} do. Ask for the "
            "other features, without as_supervised."
        )
