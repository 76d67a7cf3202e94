"""One split of one or more datasets, with their examples numbered end to end."""

import collections
import dataclasses
import functools
import itertools
import math
import numbers
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias, cast

import numpy as np
import xxhash

from scitfds.errors import UsageError
from scitfds.loading.order.windows import WindowIndex, Windows
from scitfds.loading.sources.wrappers import Origins
from scitfds.loading.splits.end_to_end import EndToEnd
from scitfds.loading.splits.examples import Examples, InPlace
from scitfds.loading.splits.gaps import run_starts
from scitfds.loading.splits.shards import Shards
from scitfds.storage.dataset import (
    DatasetName,
    StoredDataset,
    folder_of,
    open_records,
)
from scitfds.storage.described import Dataset
from scitfds.storage.locating import StorageOptions
from scitfds.storage.meaning.comparison import Difference, differences_between
from scitfds.storage.meaning.description import ROOT, agreed_axes
from scitfds.storage.meaning.stored import Fills, stored_fills, stored_meanings
from scitfds.storage.remote import Location
from scitfds.storage.schema import Feature
from scitfds.storage.selecting import select
from scitfds.storage.shelves import CacheFolder
from scitfds.storage.slices import SplitSpec
from scitfds.support.arguments import check_place
from scitfds.support.types import PathLike

# A dataset, several, or several with their shares of an epoch.
Name: TypeAlias = DatasetName | InPlace
Names: TypeAlias = Name | Sequence[Name] | Mapping[Name, float]
_HELD_SHARE = 0.7


class Folders(NamedTuple):
    paths: list[Location | InPlace]
    shares: list[float] | None
    cache: CacheFolder | None = None

    @classmethod
    def of(
        cls,
        name: Names,
        data_dir: PathLike | None,
        storage_options: StorageOptions = None,
        cache_dir: PathLike | None = None,
        cache_size: int | None = None,
    ) -> "Folders":
        check_place(data_dir, storage_options)
        is_several = isinstance(name, list | tuple | Mapping)
        names = cast(list[Name], list(cast(list, name)) if is_several else [name])
        shares = list(name.values()) if isinstance(name, Mapping) else None
        if not names:
            raise UsageError("The list of datasets is empty. Name at least one.")
        if not all(isinstance(n, numbers.Real) and 0 < float(n) < math.inf for n in shares or ()):
            raise UsageError(f"Each dataset's share must be a number above 0. Got {shares}.")
        cache = CacheFolder.of(cache_dir, cache_size)
        place = data_dir, storage_options
        paths = [one if isinstance(one, InPlace) else folder_of(one, *place) for one in names]
        return cls(paths, shares, cache)


class Mixture:
    """The `Split` of datasets, stored or in place."""

    def __init__(
        self, datasets: Sequence[Dataset], split: SplitSpec, folders: Folders, memory_budget: int
    ) -> None:
        """A share of `memory_budget` may go to copies of remote records."""
        self.datasets, self.split, self.shares = datasets, split, folders.shares
        self.features = datasets[0].features_in(split)
        self.supervised_keys = datasets[0].supervised_keys
        self._members, memory = list[Examples](), int(_HELD_SHARE * memory_budget)
        for dataset in datasets:
            self._members.append(_examples(dataset, split, folders.cache, memory))
            memory -= self._members[-1].held_bytes
        self.examples, *others = self._members
        stored = [
            one for some in self._members if isinstance(some, Shards) for one in some.selections
        ]
        if others:
            are_stored = len(stored) == len(datasets)
            self.examples = Shards(stored, folders.cache) if are_stored else EndToEnd(self._members)
        self.firsts = [*itertools.accumulate(map(len, self._members), initial=0)]
        self.selected = str(split)

    @classmethod
    def open(cls, folders: Folders, split: SplitSpec, memory_budget: int = 0) -> "Mixture":
        datasets = [one if isinstance(one, InPlace) else open_records(one) for one in folders.paths]
        return cls(datasets, split, folders, memory_budget)

    def __len__(self) -> int:
        return self.firsts[-1]

    @property
    def name(self) -> str:
        return " + ".join(dataset.full_name for dataset in self.datasets)

    @functools.cached_property
    def digest(self) -> str:
        """Of all that the datasets' splits hold. Empty unless that is known of each."""
        each = [dataset.hashes for dataset in self.datasets]
        text = " ".join(one for hashes in each for one in hashes or ())
        return "" if None in each else xxhash.xxh3_64_hexdigest(text.encode())

    def check_readable(self, features: Sequence[Feature], every: bool) -> None:
        for feature in features:
            if feature.encoding is None:
                raise UsageError(
                    f"Feature '{feature.name}' needs its own TFDS class to decode it. Leave it out "
                    "with features=[...], or use scitfds.load."
                )
        self.check_alike([feature.name for feature in features], every)

    def check_alike(self, wanted: Sequence[str], every: bool) -> None:
        """One number must mean one thing. `every`: none of them may have a further feature."""
        if len(self.datasets) == 1:
            return

        def is_wanted(owner: str) -> bool:
            is_read = any(f"{name}/".startswith(f"{owner}/") for name in wanted)
            return every or is_read or owner.startswith(ROOT)

        labels = [stored.full_name for stored in self.datasets]
        if len(set(labels)) < len(labels):
            labels = [stored.folder for stored in self.datasets]
        if len(set(labels)) < len(labels):
            labels = [f"{label} (number {n})" for n, label in enumerate(labels, 1)]
        ours, *others = (_types(stored, self.split) for stored in self.datasets)
        for label, theirs in zip(labels[1:], others, strict=True):
            for name in filter(is_wanted, {**ours, **theirs}):
                if (pair := (ours.get(name, "none"), theirs.get(name, "none")))[0] != pair[1]:
                    words = f"the type of '{name}'"
                    raise _refusal(name, Difference(words, (labels[0], label), pair))
        claims = [*map(stored_meanings, self.datasets, labels)]
        for subject, difference in differences_between(claims, may_mix=all).items():
            if is_wanted(subject.owner):
                raise _refusal(subject.owner, difference)

    @functools.cached_property
    def fills(self) -> dict[str, Fills]:
        return stored_fills(self.datasets)

    @functools.cached_property
    def axis_names(self) -> dict[str, Sequence[str]]:
        each = [some for stored in self.datasets for some in stored_meanings(stored, "").values()]
        return agreed_axes(self.features, each)

    def windows(self, windows: Windows | None) -> WindowIndex | None:
        if windows is None:
            return None
        each = zip(self.datasets, self._members, self.firsts, strict=False)
        starts = [first + run_starts(one, self.split, some, windows) for one, some, first in each]
        return WindowIndex(np.concatenate(starts), len(self), windows)

    def origins(self) -> Origins:
        names: list[tuple[Dataset, str]] = []
        files, rows = [], []
        for stored in self.datasets:
            for split, examples in stored.ranges(self.split):
                places, own = stored.origins(split)
                places = places[examples.start : examples.stop]
                files.append(places["file"].astype(np.uint32) + np.uint32(len(names)))
                rows.append(places["row"])
                names += ((stored, name) for name in own)
        # Two datasets may each have a file of one name.
        owners = collections.Counter(name for _, name in {(s.folder, name) for s, name in names})
        shown = [f"{s.full_name}:{name}" if owners[name] > 1 else name for s, name in names]
        return Origins(shown, np.concatenate(files), np.concatenate(rows))


def _examples(
    dataset: Dataset, split: SplitSpec, cache: CacheFolder | None, memory: int
) -> Examples:
    if isinstance(dataset, StoredDataset):
        return Shards([(dataset, select(dataset, split, cache, memory))], cache)
    return cast(InPlace, dataset).examples(split)


def _types(stored: Dataset, split: SplitSpec) -> dict[str, str]:
    def described(feature: Feature) -> str:
        kind = "text" if feature.dtype.hasobject else feature.dtype.name
        kind = f"optional {kind}" if feature.optional else kind
        form = "once" if feature.is_static else f"as {feature.encoding}"
        return f"{kind} {feature.whole_shape} stored {form}"

    return {feature.name: described(feature) for feature in stored.features_in(split)}


def _refusal(owner: str, difference: Difference) -> UsageError:
    remedy = "" if owner.startswith(ROOT) else f", or leave '{owner}' out with features=[...]"
    one, other = (value.strip("'") for value in difference.values)
    difference = dataclasses.replace(difference, values=(one, other))
    return UsageError(f"The datasets differ in {difference}. Convert them alike{remedy}.")
