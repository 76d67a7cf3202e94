"""A built dataset as its JSON files describe it, and the check of its shards before a read."""

import dataclasses
import functools
import itertools
import json
import os
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Protocol, TypeAlias, TypedDict, cast

from scitfds.errors import DatasetError, UsageError
from scitfds.storage import slices
from scitfds.storage.locating import INFO_FILE, find_folder, is_url, path_of
from scitfds.storage.manifest import REBUILD, Manifest, modified_sources, read_manifest
from scitfds.storage.schema import Feature, features_in
from scitfds.storage.tfrecord.framing import FRAME_BYTES, record_lengths
from scitfds.support.console import warn
from scitfds.support.types import Json, PathLike

_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
# Looking at sources is a courtesy, and must not hold up training on a slow file system.
_SOURCE_CHECK_SECONDS = 1.0

# Names of features, nested as `as_supervised` is to yield them.
Keys: TypeAlias = str | tuple["Keys", ...] | dict[str, "Keys"]


class Builder(Protocol):
    @property
    def data_dir(self) -> PathLike: ...


DatasetName: TypeAlias = PathLike | Builder


@dataclasses.dataclass(frozen=True)
class StoredSplit:
    paths: list[str]
    shard_lengths: list[int]
    num_bytes: int


class Piece(NamedTuple):
    """Some records of one shard."""

    path: str
    skip: int
    take: int


class StoredDataset:
    def __init__(self, folder: PathLike) -> None:
        self.folder = os.fspath(path_of(folder))
        self.is_remote = is_url(self.folder)
        try:
            self._describe()
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            cause = f"cannot open the dataset ({type(error).__name__}: {str(error)[:200]})"
            raise DatasetError(self.folder, cause, REBUILD) from error
        self.manifest = self._fitting_manifest()

    def _describe(self) -> None:
        folder = path_of(self.folder)
        info = json.loads((folder / INFO_FILE).read_bytes())
        names = info["name"], info.get("configName"), info["version"]
        self.full_name = "/".join(filter(None, names))
        self.file_format: str = info.get("fileFormat", "tfrecord")
        self.in_source_order = bool(info.get("disableShuffling"))
        self.supervised_keys = _supervised_keys(info.get("supervisedKeys", {}))
        described = folder / "features.json"
        node = json.loads(described.read_bytes()) if described.exists() else info["features"]
        self.features: list[Feature] = features_in(node)
        self.splits: dict[str, StoredSplit] = {}
        for split in info.get("splits", []):
            lengths = list(map(int, split.get("shardLengths", [])))
            template = split.get("filepathTemplate") or _TEMPLATE
            fields = {
                "DATASET": info["name"],
                "SPLIT": split["name"],
                "FILEFORMAT": self.file_format,
            }
            files = (template.format(**fields, **numbers) for numbers in _numbering(len(lengths)))
            paths = [f"{self.folder}/{file}" for file in files]
            self.splits[split["name"]] = StoredSplit(paths, lengths, int(split.get("numBytes", 0)))

    def _fitting_manifest(self) -> Manifest | None:
        try:
            manifest = read_manifest(self.folder)
        except DatasetError as error:
            warn(f"{error} Loading without it.")
            return None
        if manifest is None:
            return None
        counts = {n: [shard.num_examples for shard in s.shards] for n, s in manifest.splits.items()}
        if counts != {name: split.shard_lengths for name, split in self.splits.items()}:
            warn(f"The manifest in {self.folder} describes other shards. Loading without it.")
            return None
        return manifest

    def metadata(self) -> dict[str, Json]:
        path = path_of(self.folder) / "metadata.json"
        try:
            return json.loads(path.read_bytes()) if path.exists() else {}
        except ValueError as error:
            raise DatasetError(path, f"it is damaged ({error})", REBUILD) from error

    @property
    def record_bytes(self) -> int:
        count = sum(sum(split.shard_lengths) for split in self.splits.values())
        return sum(split.num_bytes for split in self.splits.values()) // max(1, count)

    def class_names(self, feature: Feature) -> list[str]:
        """Empty if it has none."""
        if listed := self._listed_classes.get(feature.name):
            return listed
        stem = "-".join(name.replace("/", ".") for name in feature.path)
        path = path_of(self.folder) / f"{stem}.labels.txt"
        lines = path.read_text().split("\n") if feature.num_classes and path.exists() else []
        return list(filter(None, map(str.strip, lines)))

    @functools.cached_property
    def _listed_classes(self) -> dict[str, list[str]]:
        return cast(dict[str, list[str]], self.metadata().get("class_names", {}))

    @functools.cached_property
    def shard_identities(self) -> dict[str, str]:
        """By path: a word that differs once a shard's content does."""
        if self.manifest is None:
            paths = (path for split in self.splits.values() for path in split.paths)
            stats = ((path, os.stat(path)) for path in paths if os.path.exists(path))
            return {p: f"{stat.st_ino}-{stat.st_size}-{stat.st_mtime_ns}" for p, stat in stats}
        each = ((split.paths, self.manifest.splits[k].shards) for k, split in self.splits.items())
        return {path: shard.xxh128 for pair in each for path, shard in zip(*pair, strict=True)}

    def ranges(self, split: slices.SplitSpec) -> list[tuple[str, range]]:
        """The examples of each split that a split, or a TFDS slice of splits, selects."""
        sizes = {name: slices.SplitSize(some.shard_lengths) for name, some in self.splits.items()}
        try:
            return slices.resolve(split, sizes)
        except (KeyError, ValueError) as error:
            raise UsageError(
                f"{self.full_name} has no split {split!r} ({' '.join(str(error).split())}). "
                f"Its splits are: {', '.join(self.splits)}."
            ) from error

    def pieces(self, split: slices.SplitSpec, allow_none: bool = False) -> list[Piece]:
        chosen = self.ranges(split)
        if not chosen and not allow_none:
            raise UsageError(f"{split!r} selects no examples of {self.full_name}. Widen it.")
        pieces = []
        for name, examples in chosen:
            some = self.splits[name]
            bounds = itertools.pairwise(itertools.accumulate(some.shard_lengths, initial=0))
            for path, (first, end) in zip(some.paths, bounds, strict=True):
                start, stop = max(first, examples.start), min(end, examples.stop)
                if start < stop:
                    pieces.append(Piece(path, start - first, stop - start))
        return pieces

    def require_tfrecord(self) -> None:
        if self.file_format != "tfrecord":
            cause = f"it is stored as {self.file_format}, and this reads TFRecord"
            raise DatasetError(self.folder, cause, "Use tfds.data_source for it.")

    def check_shards(self, paths: Iterable[str]) -> None:
        """Refuses any of these shards that is missing or cut."""
        touched = set(paths)
        for name, split in self.splits.items():
            if self.manifest is not None:
                shards = zip(split.paths, self.manifest.splits[name].shards, strict=True)
                wanted = {path: shard.size for path, shard in shards if path in touched}
                for path, size in zip(wanted, _sizes(list(wanted)), strict=True):
                    check_count(path, size, wanted[path], "bytes")
            elif touched.intersection(split.paths):
                self._check_by_total(split, touched)

    def _check_by_total(self, split: StoredSplit, touched: set[str]) -> None:
        # TFDS keeps only a split's total, with the framing or without it.
        totals = (split.num_bytes, split.num_bytes + FRAME_BYTES * sum(split.shard_lengths))
        counts = zip(split.paths, split.shard_lengths, strict=True)
        needed = {path: count for path, count in counts if path in touched}
        if sum(_sizes(list(needed))) not in totals and not self.is_remote:
            for path, expected in needed.items():
                check_count(path, sum(1 for _ in record_lengths(path)), expected, "records")

    def warn_if_stale(self) -> None:
        if self.manifest is None:
            return
        if (limit := self.manifest.trial_limit) is not None:
            warn(
                f"{self.folder} is a trial build, truncated by --max_examples_per_split {limit}. "
                "Build it again with --overwrite to get every example."
            )
        deadline = time.monotonic() + _SOURCE_CHECK_SECONDS
        sources = itertools.takewhile(lambda _: time.monotonic() < deadline, self.manifest.sources)
        for path in itertools.islice(modified_sources(self.manifest.source_root, sources), 1):
            warn(f"{path} has changed since {self.folder} was built. Rebuild it with --overwrite.")


def folder_of(name: DatasetName, data_dir: PathLike | None = None) -> str:
    """For `name[/config][:version]`, a dataset's own folder, or a builder. Never downloads."""
    if isinstance(name, str | os.PathLike):
        return find_folder(name, data_dir)
    if not hasattr(name, "data_dir"):
        raise UsageError(f"name must be a dataset's name, its folder or a builder. Got {name!r}.")
    return os.fspath(name.data_dir)


def local_folder(name: DatasetName, data_dir: PathLike | None) -> str:
    for given in (name, data_dir, getattr(name, "data_dir", None)):
        if isinstance(given, str | os.PathLike) and is_url(given):
            raise UsageError(
                f"{os.fspath(given)} is remote, and random access needs a local folder. Copy or "
                "mount it, or use scitfds.load."
            )
    return folder_of(name, data_dir)


def open_local(folder: str) -> StoredDataset:
    """A dataset that is fit for random access."""
    stored = StoredDataset(folder)
    stored.require_tfrecord()
    stored.warn_if_stale()
    return stored


def check_count(path: str, found: int, expected: int, unit: str) -> None:
    if found != expected:
        fault = "truncated" if found < expected else "altered"
        cause = f"the shard is {fault}: it has {found} {unit}, not {expected}"
        raise DatasetError(path, cause, REBUILD)


def _sizes(paths: Sequence[str]) -> list[int]:
    def size(path: str) -> int:
        try:
            return path_of(path).stat().length if is_url(path) else os.stat(path).st_size  # type: ignore[attr-defined]
        except OSError as error:
            raise DatasetError(path, "the shard is missing", REBUILD) from error

    if not any(map(is_url, paths)):
        return list(map(size, paths))
    with ThreadPoolExecutor(32) as pool:
        return list(pool.map(size, paths))


def _numbering(count: int) -> Iterable[dict[str, str]]:
    total = f"{count:05}"
    for number in range(count):
        index = str(number).zfill(len(total))
        yield {"SHARD_INDEX": index, "NUM_SHARDS": total, "SHARD_X_OF_Y": f"{index}-of-{total}"}


class _KeysProto(TypedDict, total=False):
    featureKey: str
    tuple: dict[str, list["_KeysProto"]]
    dict: dict[str, dict[str, "_KeysProto"]]
    input: str
    output: str


def _supervised_keys(proto: _KeysProto) -> tuple[Keys, ...]:
    if "input" in proto:  # as early versions of TFDS wrote them
        return proto["input"], proto["output"]
    return cast(tuple[Keys, ...], _keys(proto)) if "tuple" in proto else ()


def _keys(proto: _KeysProto) -> Keys:
    if "tuple" in proto:
        return tuple(map(_keys, proto["tuple"].get("items", [])))
    if "dict" in proto:
        return {name: _keys(child) for name, child in proto["dict"].get("dict", {}).items()}
    return proto["featureKey"]
