"""A built dataset as its JSON files describe it, and the check that those are of one build."""

import dataclasses
import functools
import itertools
import json
import os
import time
import uuid
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol, TypeAlias, TypedDict, TypeVar, cast

import numpy as np
import xxhash

from scitfds.errors import DatasetError, UsageError
from scitfds.storage import slices
from scitfds.storage.checksums import UNCHECKED
from scitfds.storage.described import Dataset, Keys, Piece
from scitfds.storage.locating import (
    INFO_FILE,
    READ_ON_OPENING,
    StorageOptions,
    find_folder,
    is_url,
    path_of,
)
from scitfds.storage.manifest import FILENAME, REBUILD, Manifest, modified_sources, read_manifest
from scitfds.storage.object_client import RemoteError
from scitfds.storage.origins import read_origins
from scitfds.storage.remote import Location, RemotePath, ask_early, read_if_there
from scitfds.storage.schema import Feature, features_in
from scitfds.storage.tfrecord.framing import FRAME_BYTES, MIXED, record_lengths
from scitfds.support.console import warn
from scitfds.support.types import Json, PathLike

_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
_Stored = TypeVar("_Stored", bound="StoredDataset")
KEPT_FOLDER = "scitfds_statistics"
# Looking at sources is a courtesy, and must not hold up training on a slow file system.
_SOURCE_CHECK_SECONDS = 1.0


class Builder(Protocol):
    @property
    def data_dir(self) -> PathLike: ...


DatasetName: TypeAlias = PathLike | Builder


@dataclasses.dataclass(frozen=True)
class StoredSplit:
    paths: list[str]
    shard_lengths: list[int]
    num_bytes: int


class StoredDataset(Dataset):
    def __init__(self, folder: PathLike) -> None:
        self.location = path_of(folder)
        self.folder = os.fspath(self.location)
        self.kept_folder = self.location / KEPT_FOLDER
        self.is_remote = is_url(self.folder)
        ask_early(self.location, *READ_ON_OPENING)
        self.manifest = self._sound_manifest()
        try:
            self._describe()
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            cause = f"cannot open the dataset ({type(error).__name__}: {str(error)[:200]})"
            raise DatasetError(self.folder, cause, REBUILD) from error
        self._check_counts()

    def _describe(self) -> None:
        info = json.loads(self.described(INFO_FILE) or (self.location / INFO_FILE).read_bytes())
        self.described("metadata.json")
        names = info["name"], info.get("configName"), info["version"]
        self.full_name = "/".join(filter(None, names))
        self.file_format: str = info.get("fileFormat", "tfrecord")
        self.description = str(info.get("description", ""))
        self.in_source_order = bool(info.get("disableShuffling"))
        self.supervised_keys = _supervised_keys(info.get("supervisedKeys", {}))
        described = self.described("features.json")
        if described is None and "features" not in info:  # for the error that says why
            described = (self.location / "features.json").read_bytes()
        node = info["features"] if described is None else json.loads(described)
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

    def _sound_manifest(self) -> Manifest | None:
        try:
            manifest = read_manifest(self.location)
        except RemoteError:
            raise
        except DatasetError as error:
            path, cause, remedy = error.args
            raise DatasetError(path, cause, f"{remedy} {UNCHECKED}") from error
        if manifest and manifest.xxh128 and manifest.xxh128 != manifest.digest:
            raise self.mixed(FILENAME, "the manifest is damaged, or was edited")
        return manifest

    def _check_counts(self) -> None:
        if self.manifest is not None:
            splits = self.manifest.splits.items()
            counts = {name: [shard.num_examples for shard in s.shards] for name, s in splits}
            if counts != {name: split.shard_lengths for name, split in self.splits.items()}:
                raise self.mixed(INFO_FILE, "it lists other shards than the manifest does")

    def mixed(self, name: str, cause: str) -> DatasetError:
        """The error for a file that may be of another build than the others."""
        return DatasetError(self.location / name, cause, f"{MIXED} {UNCHECKED}")

    def described(self, name: str) -> bytes | None:
        """A small file of the dataset, as its build wrote it. None if that wrote none."""
        digests = self.manifest.files if self.manifest else {}
        if not digests:
            return read_if_there(self.location / name)
        if name not in digests:  # left by an earlier build, or not a build's at all
            return None
        try:
            content = (self.location / name).read_bytes()
        except OSError as error:
            raise self.mixed(name, f"it is missing or unreadable ({error.strerror})") from error
        if xxhash.xxh3_128_hexdigest(content) != digests[name]:
            cause = "it is damaged, was edited, or is from another build than the manifest"
            raise self.mixed(name, cause)
        return content

    def check_class_names(self) -> None:
        """For readers that leave the files of names to TFDS."""
        for feature in self.features:
            if feature.num_classes:
                self.described(names_file(feature))

    def metadata(self) -> dict[str, Json]:
        try:
            return {} if (text := self.described("metadata.json")) is None else json.loads(text)
        except ValueError as error:
            cause = f"it is damaged ({error})"
            raise DatasetError(self.location / "metadata.json", cause, REBUILD) from error

    @property
    def record_bytes(self) -> int:
        count = sum(sum(split.shard_lengths) for split in self.splits.values())
        return self.num_bytes // max(1, count)

    def class_names(self, feature: Feature) -> list[str]:
        if listed := self._listed_classes.get(feature.name):
            return listed
        text = self.described(names_file(feature)) if feature.num_classes else None
        return list(filter(None, map(str.strip, (text or b"").decode().split("\n"))))

    def file(self, path: str) -> Location:
        """For the path of a shard."""
        return self.location / path.removeprefix(f"{self.folder}/")

    @functools.cached_property
    def _listed_classes(self) -> dict[str, list[str]]:
        return cast(dict[str, list[str]], self.metadata().get("class_names", {}))

    @functools.cached_property
    def shard_hashes(self) -> dict[str, str]:
        """By path. Empty without a manifest."""
        splits = self.manifest.splits.items() if self.manifest else ()
        each = ((self.splits[name].paths, split.shards) for name, split in splits)
        return {path: shard.xxh128 for pair in each for path, shard in zip(*pair, strict=True)}

    @functools.cached_property
    def shard_identities(self) -> dict[str, str]:
        identities = dict(self.shard_hashes)
        for name, split in self.splits.items():
            # Without checksums, the file may not be the one that the manifest has the hash of.
            if not (self.manifest and self.manifest.splits[name].checksums):
                for path in (path for path in split.paths if self.file(path).exists()):
                    identities[path] = identities.get(path, "") + _identity(self.file(path))
        return identities

    @property
    def static(self) -> list[Feature]:
        return [
            Feature(
                (*one.name.split("/"),), "bytes", np.dtype(one.dtype), (*one.shape,), is_static=True
            )
            for one in (self.manifest.static if self.manifest else ())
        ]

    @property
    def options(self) -> Mapping[str, Json]:
        return self.manifest.options if self.manifest else {}

    @property
    def sizes(self) -> dict[str, slices.SplitSize]:
        return {name: slices.SplitSize(some.shard_lengths) for name, some in self.splits.items()}

    @property
    def num_bytes(self) -> int:
        return sum(split.num_bytes for split in self.splits.values())

    @property
    def hashes(self) -> list[str] | None:
        if self.manifest is None:
            return None
        splits = sorted(self.manifest.splits.items())
        return [shard.xxh128 for _, split in splits for shard in split.shards]

    def file_starts(self, split: str) -> Sequence[int]:
        return self.manifest.splits[split].file_starts if self.manifest else ()

    def origins(self, split: str) -> tuple[np.ndarray, list[str]]:
        return read_origins(self.location, self.manifest.files if self.manifest else {}, split)

    def pieces(self, split: slices.SplitSpec, allow_none: bool = False) -> list[Piece]:
        pieces = []
        for name, examples in self.ranges(split, allow_none):
            some = self.splits[name]
            bounds = itertools.pairwise(itertools.accumulate(some.shard_lengths, initial=0))
            for path, (first, end) in zip(some.paths, bounds, strict=True):
                start, stop = max(first, examples.start), min(end, examples.stop)
                if start < stop:
                    pieces.append(Piece(path, start - first, stop - start))
        return pieces

    def for_records(self: _Stored) -> _Stored:
        """Itself, if it is fit for random access."""
        self.require_tfrecord()
        self.warn_if_stale()
        return self

    def require_tfrecord(self) -> None:
        if self.file_format != "tfrecord":
            cause = f"it is stored as {self.file_format}, and this reads TFRecord"
            raise DatasetError(self.folder, cause, "Use tfds.data_source for it.")

    def check_sizes(self, paths: Iterable[str]) -> None:
        """Refuses any of these shards that is missing or cut."""
        touched = set(paths)
        for name, split in self.splits.items():
            if self.manifest is not None:
                shards = zip(split.paths, self.manifest.splits[name].shards, strict=True)
                wanted = {path: shard.size for path, shard in shards if path in touched}
                for path, size in zip(wanted, sizes_of([*map(self.file, wanted)]), strict=True):
                    check_count(path, size, wanted[path], "bytes")
            elif touched.intersection(split.paths):
                self._check_by_total(split, touched)

    def _check_by_total(self, split: StoredSplit, touched: set[str]) -> None:
        # TFDS keeps only a split's total, with the framing or without it.
        totals = (split.num_bytes, split.num_bytes + FRAME_BYTES * sum(split.shard_lengths))
        counts = zip(split.paths, split.shard_lengths, strict=True)
        needed = {path: count for path, count in counts if path in touched}
        if sum(sizes_of([*map(self.file, needed)])) not in totals and not self.is_remote:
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
        if self.is_remote:  # its sources were on another machine
            return
        deadline = time.monotonic() + _SOURCE_CHECK_SECONDS
        sources = itertools.takewhile(lambda _: time.monotonic() < deadline, self.manifest.sources)
        for path in itertools.islice(modified_sources(self.manifest.source_root, sources), 1):
            warn(f"{path} has changed since {self.folder} was built. Rebuild it with --overwrite.")


def folder_of(
    name: DatasetName, data_dir: PathLike | None = None, storage_options: StorageOptions = None
) -> Location:
    """For `name[/config][:version]`, a dataset's own folder, or a builder. Never builds."""
    if isinstance(name, str | os.PathLike):
        return find_folder(name, data_dir, storage_options)
    if not hasattr(name, "data_dir"):
        raise UsageError(f"name must be a dataset's name, its folder or a builder. Got {name!r}.")
    return path_of(name.data_dir, storage_options)


def open_records(folder: PathLike) -> StoredDataset:
    return StoredDataset(folder).for_records()


def names_file(feature: Feature) -> str:
    return "-".join(name.replace("/", ".") for name in feature.path) + ".labels.txt"


def _identity(file: Location) -> str:
    if isinstance(file, RemotePath):
        size, version = file.stat()
        return "-".join(f"{file.name} {size} {version or uuid.uuid4()}".split())
    stat = file.stat()
    return f"{stat.st_ino}-{stat.st_size}-{stat.st_mtime_ns}"


def check_count(path: str, found: int, expected: int, unit: str) -> None:
    if found != expected:
        fault = "truncated" if found < expected else "altered"
        cause = f"the shard is {fault}: it has {found} {unit}, not {expected}"
        raise DatasetError(path, cause, MIXED)


def sizes_of(files: Sequence[Location]) -> list[int]:
    def size(file: Location) -> int:
        try:
            stat = file.stat()
        except OSError as error:
            remark = f" ({error.strerror})" if isinstance(file, RemotePath) else ""
            raise DatasetError(file, f"the shard is missing{remark}", MIXED) from error
        return getattr(stat, "st_size", None) or getattr(stat, "length", 0)  # as TFDS's paths say

    if not any(map(is_url, files)):
        return list(map(size, files))
    with ThreadPoolExecutor(32) as pool:
        return list(pool.map(size, files))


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
