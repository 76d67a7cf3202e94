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
from scitfds.loading.budget import Budget
from scitfds.loading.order.windows import WindowIndex, Windows
from scitfds.loading.sources.base import BatchSource, PartSource
from scitfds.loading.sources.decoding import Decoder
from scitfds.loading.sources.parted import Parted, is_parted
from scitfds.loading.sources.static import Static
from scitfds.loading.sources.thinning import thinned
from scitfds.loading.sources.wrappers import Joined, Origins
from scitfds.loading.splits.gaps import run_starts
from scitfds.loading.splits.stored_lengths import stored_lengths
from scitfds.storage.dataset import (
    DatasetName,
    StoredDataset,
    folder_of,
    open_records,
    static_features,
)
from scitfds.storage.locating import StorageOptions
from scitfds.storage.meaning.comparison import Difference, differences_between
from scitfds.storage.meaning.description import ROOT, agreed_axes
from scitfds.storage.meaning.stored import Fills, stored_fills, stored_meanings
from scitfds.storage.origins import read_origins
from scitfds.storage.records import Selection
from scitfds.storage.remote import Location
from scitfds.storage.schema import Feature
from scitfds.storage.selecting import select
from scitfds.storage.shelves import CacheFolder
from scitfds.storage.slices import SplitSpec
from scitfds.storage.static import open_static
from scitfds.support.arguments import check_place
from scitfds.support.types import PathLike
from scitfds.transforms.base import Lookup

# A dataset, several, or several with their shares of an epoch.
Names: TypeAlias = DatasetName | Sequence[DatasetName] | Mapping[DatasetName, float]
_HELD_SHARE = 0.7
_SCANNED_STATIC_BYTES = 64 << 20


class Folders(NamedTuple):
    paths: list[Location]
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
        names = cast(list[DatasetName], list(cast(list, name)) if is_several else [name])
        shares = list(name.values()) if isinstance(name, Mapping) else None
        if not names:
            raise UsageError("The list of datasets is empty. Name at least one.")
        if not all(isinstance(n, numbers.Real) and 0 < float(n) < math.inf for n in shares or ()):
            raise UsageError(f"Each dataset's share must be a number above 0. Got {shares}.")
        cache = CacheFolder.of(cache_dir, cache_size)
        return cls([folder_of(one, data_dir, storage_options) for one in names], shares, cache)


class Mixture:
    """The `Split` of stored datasets."""

    def __init__(
        self,
        datasets: Sequence[StoredDataset],
        split: SplitSpec,
        folders: Folders,
        memory_budget: int,
    ) -> None:
        """A share of `memory_budget` may go to copies of remote records."""
        self.datasets, self.split, self.shares = datasets, split, folders.shares
        self.features, self.supervised_keys = (
            every_feature(datasets[0]),
            datasets[0].supervised_keys,
        )
        self._cache, self._lengths = folders.cache, dict[Feature, np.ndarray]()
        self._selections, self.held_bytes = [], 0
        for stored in datasets:
            memory = int(_HELD_SHARE * memory_budget) - self.held_bytes
            self._selections.append(select(stored, split, folders.cache, memory))
            self.held_bytes += self._selections[-1].held_bytes
        self.records = Selection([one for some in self._selections for one in some.stretches])
        self.firsts = [*itertools.accumulate(map(len, self._selections), initial=0)]
        self.selected = str(split)
        self.stored_bytes = self.records.record_bytes
        self.costs_requests = self.records.costs_requests

    @classmethod
    def open(cls, folders: Folders, split: SplitSpec, memory_budget: int = 0) -> "Mixture":
        return cls([*map(open_records, folders.paths)], split, folders, memory_budget)

    def __len__(self) -> int:
        return len(self.records)

    @property
    def name(self) -> str:
        return " + ".join(stored.full_name for stored in self.datasets)

    @functools.cached_property
    def digest(self) -> str:
        """Of all that the datasets' splits hold. Empty unless each has a manifest."""
        manifests = [stored.manifest for stored in self.datasets if stored.manifest]
        splits = (split for one in manifests for _, split in sorted(one.splits.items()))
        text = " ".join(shard.xxh128 for split in splits for shard in split.shards)
        is_known = len(manifests) == len(self.datasets)
        return xxhash.xxh3_64_hexdigest(text.encode()) if is_known else ""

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

        first, *others = self.datasets
        labels = [stored.full_name for stored in self.datasets]
        if len(set(labels)) < len(labels):
            labels = [stored.folder for stored in self.datasets]
        ours = _types(first)
        for label, theirs in zip(labels[1:], map(_types, others), strict=True):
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

    def source(
        self, features: Sequence[Feature], lookups: Mapping[str, Lookup], budget: Budget
    ) -> Decoder:
        return Decoder(self.records, features, lookups, budget)

    def scanner(self, features: Sequence[Feature]) -> BatchSource:
        own = [feature for feature in features if not feature.is_static]
        decoder = Decoder(thinned(self.records, own), own) if own else None
        if decoder and len(own) == len(features):
            return decoder
        static = self.in_parts([one for one in features if one.is_static], _SCANNED_STATIC_BYTES)
        nbytes = sum(feature.nbytes for feature in features)
        return Joined([decoder, *static] if decoder else static, nbytes)

    def lengths(self, feature: Feature) -> np.ndarray:
        if feature not in self._lengths:
            self._lengths[feature] = stored_lengths(self.records, feature)
        return self._lengths[feature]

    def reads_parts(self, feature: Feature) -> bool:
        return feature.is_static or is_parted(self.records, feature)

    def in_parts(self, features: Sequence[Feature], room: int) -> list[PartSource]:
        found: list[PartSource] = []
        for feature in (feature for feature in features if feature.is_static):
            arrays = [open_static(stored, feature, self._cache) for stored in self.datasets]
            found.append(Static(feature, arrays, self.firsts, room))
            room -= found[-1].nbytes
        if own := [feature for feature in features if not feature.is_static]:
            found.append(Parted(self.records, own, [*map(self.lengths, own)], room))
        return found

    def is_ready(self, examples: np.ndarray) -> bool:
        return all(some.owner.store.is_ready(some.frames) for some in self.records.frames(examples))

    def expect(self, examples: np.ndarray) -> None:
        for some in self.records.frames(examples):
            some.owner.store.expect(some.frames)

    def windows(self, windows: Windows | None) -> WindowIndex | None:
        if windows is None:
            return None
        each = zip(self.datasets, self._selections, self.firsts, strict=False)
        starts = [first + run_starts(stored, some, windows) for stored, some, first in each]
        return WindowIndex(np.concatenate(starts), len(self.records), windows)

    def origins(self) -> Origins:
        names: list[tuple[StoredDataset, str]] = []
        files, rows = [], []
        for stored in self.datasets:
            for split, examples in stored.ranges(self.split):
                places, own = read_origins(stored, split)
                places = places[examples.start : examples.stop]
                files.append(places["file"].astype(np.uint32) + np.uint32(len(names)))
                rows.append(places["row"])
                names += ((stored, name) for name in own)
        # Two datasets may each have a file of one name.
        owners = collections.Counter(name for _, name in {(s.folder, name) for s, name in names})
        shown = [f"{s.full_name}:{name}" if owners[name] > 1 else name for s, name in names]
        return Origins(shown, np.concatenate(files), np.concatenate(rows))


def every_feature(stored: StoredDataset) -> list[Feature]:
    static = (dataclasses.replace(feature, is_static=True) for feature in static_features(stored))
    return sorted([*stored.features, *static], key=lambda feature: feature.path)


def _types(stored: StoredDataset) -> dict[str, str]:
    def described(feature: Feature) -> str:
        kind = "text" if feature.dtype.hasobject else feature.dtype.name
        kind = f"optional {kind}" if feature.optional else kind
        form = "once" if feature.is_static else f"as {feature.encoding}"
        return f"{kind} {feature.whole_shape} stored {form}"

    return {feature.name: described(feature) for feature in every_feature(stored)}


def _refusal(owner: str, difference: Difference) -> UsageError:
    remedy = "" if owner.startswith(ROOT) else f", or leave '{owner}' out with features=[...]"
    one, other = (value.strip("'") for value in difference.values)
    difference = dataclasses.replace(difference, values=(one, other))
    return UsageError(f"The datasets differ in {difference}. Convert them alike{remedy}.")
