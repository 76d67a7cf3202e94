"""`scitfds.columns`."""

from collections.abc import Sequence

import numpy as np

from scitfds.loading.finishing.choosing import features_named
from scitfds.loading.options import DEFAULT_MEMORY_BUDGET
from scitfds.loading.sources.scanning import check_size, read_columns
from scitfds.loading.splits.mixture import Folders, Mixture, Names
from scitfds.storage.locating import StorageOptions
from scitfds.storage.origins import ORIGINS
from scitfds.storage.slices import SplitSpec
from scitfds.support.arguments import whole_number
from scitfds.support.types import PathLike


def columns(
    name: Names,
    split: SplitSpec = "train",
    *,
    features: Sequence[str],
    data_dir: PathLike | None = None,
    memory_budget: int = DEFAULT_MEMORY_BUDGET,
    storage_options: StorageOptions = None,
    cache_dir: PathLike | None = None,
    cache_size: int | None = None,
) -> dict[str, np.ndarray]:
    """Whole features as arrays, in which position i is example i of `data_source`.

    Of local records that are much larger than these features, only the blocks that hold them are
    read and checked. A dataset that has no checksums of blocks is read by whole records.

    Args:
        features: Their names, which may be `origin_file` and `origin_row` too. Text, and a
            feature whose shape varies, give an array of objects.
        memory_budget: The most bytes that the result may take.
    """
    budget = whole_number("memory_budget", memory_budget, 1)
    mixture = Mixture.open(
        Folders.of(name, data_dir, storage_options, cache_dir, cache_size), split
    )
    wanted = features_named(features, (*ORIGINS, *mixture.features))
    own = set(mixture.features)
    stored = [feature for feature in wanted if feature in own]
    mixture.check_readable(stored, every=False)
    check_size(wanted, len(mixture) * sum(f.nbytes or 8 for f in wanted), budget)
    found = read_columns(mixture.examples.scanner(stored), stored, budget) if stored else {}
    if len(stored) < len(wanted):
        found = mixture.origins().read(np.arange(len(mixture))) | found
    return {feature.name: found[feature.name] for feature in wanted}
