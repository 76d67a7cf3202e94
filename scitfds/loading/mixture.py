"""One split of one or more datasets, with their examples numbered end to end."""

import collections
import functools
import json
import math
import numbers
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias, cast

import numpy as np
import xxhash

from scitfds.errors import UsageError
from scitfds.loading.gaps import run_starts
from scitfds.loading.windows import WindowIndex, Windows
from scitfds.storage.dataset import DatasetName, StoredDataset, folder_of, open_records
from scitfds.storage.locating import StorageOptions
from scitfds.storage.origins import read_origins
from scitfds.storage.records import Selection
from scitfds.storage.remote import Location
from scitfds.storage.schema import Feature
from scitfds.storage.selecting import select
from scitfds.storage.shelves import CacheFolder
from scitfds.storage.slices import SplitSpec
from scitfds.support.types import Json, PathLike, Values

# A dataset, several, or several with their shares of an epoch.
Names: TypeAlias = DatasetName | Sequence[DatasetName] | Mapping[DatasetName, float]
_HELD_SHARE = 0.7
_PACKING = ("scale_factor", "add_offset", "_FillValue", "_Unsigned", "calendar")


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
        is_several = isinstance(name, list | tuple | Mapping)
        names = cast(list[DatasetName], list(cast(list, name)) if is_several else [name])
        shares = list(name.values()) if isinstance(name, Mapping) else None
        if not names:
            raise UsageError("The list of datasets is empty. Name at least one.")
        if not all(isinstance(n, numbers.Real) and 0 < float(n) < math.inf for n in shares or ()):
            raise UsageError(f"Each dataset's share must be a number above 0. Got {shares}.")
        cache = CacheFolder.of(cache_dir, cache_size)
        return cls([folder_of(one, data_dir, storage_options) for one in names], shares, cache)


class Origins:
    def __init__(self, names: Sequence[str], files: np.ndarray, rows: np.ndarray) -> None:
        self._names = np.array([name.encode(errors="surrogateescape") for name in names], object)
        self._files, self._rows = files, rows

    def read(self, examples: np.ndarray) -> list[Values]:
        return [self._names[self._files[examples]], self._rows[examples].astype(np.int64)]


class Mixture:
    """
    Attributes:
        firsts: The number of each dataset's first example, and then the total.
    """

    def __init__(
        self,
        datasets: Sequence[StoredDataset],
        split: SplitSpec,
        folders: Folders,
        memory_budget: int,
    ) -> None:
        """A share of `memory_budget` may go to copies of remote records."""
        self.datasets, self.split, self.shares = datasets, split, folders.shares
        self.features, self.supervised_keys = datasets[0].features, datasets[0].supervised_keys
        self._selections, self.held_bytes = [], 0
        for stored in datasets:
            memory = int(_HELD_SHARE * memory_budget) - self.held_bytes
            self._selections.append(select(stored, split, folders.cache, memory))
            self.held_bytes += self._selections[-1].held_bytes
        self.records = Selection([one for some in self._selections for one in some.stretches])
        self.firsts = np.cumsum([0, *map(len, self._selections)])

    @classmethod
    def open(cls, folders: Folders, split: SplitSpec, memory_budget: int = 0) -> "Mixture":
        return cls([*map(open_records, folders.paths)], split, folders, memory_budget)

    @property
    def name(self) -> str:
        return " + ".join(stored.full_name for stored in self.datasets)

    @functools.cached_property
    def digest(self) -> str:
        """Of all that the datasets' splits hold. Empty unless each has a manifest."""
        manifests = [stored.manifest for stored in self.datasets if stored.manifest]
        splits = (split for one in manifests for _, split in sorted(one.splits.items()))
        text = " ".join(shard.xxh128 for split in splits for shard in split.shards)
        return xxhash.xxh3_64_hexdigest(text.encode()) * (len(manifests) == len(self.datasets))

    def check_readable(self, features: Sequence[Feature], every: bool) -> None:
        for feature in (feature for feature in features if feature.encoding is None):
            raise UsageError(
                f"Feature '{feature.name}' needs its own TFDS class to decode it. Leave it out "
                "with features=[...], or use scitfds.load."
            )
        self.check_alike([feature.name for feature in features], every)

    def check_alike(self, wanted: Sequence[str], every: bool) -> None:
        """One number must mean one thing. `every`: none of them may have a further feature."""
        first, *others = self.datasets
        ours = dict(_described(first)) if others else {}
        for other in others:
            theirs = dict(_described(other))
            for name, what in {**ours, **theirs}:
                pair = ours.get((name, what)), theirs.get((name, what))
                if (every or name in wanted) and json.dumps(pair[0]) != json.dumps(pair[1]):
                    here, there = (f"{'none' if one is None else one!s:.100}" for one in pair)
                    raise UsageError(
                        f"The datasets differ in the {what} of '{name}': {here} in "
                        f"{first.full_name}, but {there} in {other.full_name}. Convert them alike, "
                        "or leave it out with features=[...]."
                    )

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
        shown = [f"{s.full_name}:" * (owners[name] > 1) + name for s, name in names]
        return Origins(shown, np.concatenate(files), np.concatenate(rows))


def _described(stored: StoredDataset) -> Iterator[tuple[tuple[str, str], Json]]:
    metadata = cast(dict[str, dict[str, Json]], stored.metadata())
    for feature in stored.features:
        name, shape = feature.name, (*feature.sequence, *feature.shape)
        kind = "text" if feature.dtype.hasobject else feature.dtype.name
        yield (
            (name, "type"),
            f"{kind} {shape} stored as {feature.encoding}" + "?" * feature.optional,
        )
        yield (name, "classes"), stored.class_names(feature) or feature.num_classes or None
        yield from (((name, key), metadata.get(key, {}).get(name)) for key in ("units", "columns"))
        said = metadata.get("attributes", {}).get(name)
        yield from (((name, k), said.get(k)) for k in _PACKING if isinstance(said, dict))
