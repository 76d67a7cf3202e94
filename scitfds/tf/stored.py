"""Finding a built dataset, and checking its shards before any is read."""

import dataclasses
import itertools
import json
import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import tensorflow_datasets as tfds
from etils import epath

from scitfds.errors import DatasetError, UsageError
from scitfds.storage.manifest import REBUILD, Manifest, modified_sources, read_manifest
from scitfds.storage.tfrecord.framing import FRAME_BYTES, record_lengths
from scitfds.support.console import warn
from scitfds.tf import tfds_private

_INFO_FILE = "dataset_info.json"
# Looking at sources is a courtesy, and must not hold up training on a slow file system.
_SOURCE_CHECK_SECONDS = 1.0


@dataclasses.dataclass(frozen=True)
class Stored:
    folder: str
    info: Any
    manifest: Manifest | None

    @property
    def is_remote(self) -> bool:
        return "://" in self.folder

    @property
    def record_bytes(self) -> int:
        return int(self.info.dataset_size) // max(1, self.info.splits.total_num_examples)

    def instructions(self, split: Any) -> list[Any]:
        """The pieces of shards that a split, or a TFDS slice of splits, selects."""
        try:
            if isinstance(split, list | tuple | dict) or split is None:
                raise TypeError("give one split, such as 'train' or 'train+test'")
            instructions = self.info.splits[split].file_instructions
        except (AssertionError, KeyError, TypeError, ValueError) as error:
            cause = " ".join(str(error).split())
            raise UsageError(
                f"{self.info.full_name} has no split {split!r} ({cause}). "
                f"Its splits are: {', '.join(self.info.splits)}."
            ) from None
        if not sum(piece.take for piece in instructions):
            raise UsageError(f"{split!r} selects no examples of {self.info.full_name}. Widen it.")
        return instructions

    def require_tfrecord(self) -> None:
        if self.info.file_format not in (None, tfds.core.FileFormat.TFRECORD):
            cause = f"it is stored as {self.info.file_format.value}, and this reads TFRecord"
            raise DatasetError(self.folder, cause, "Use tfds.data_source for it.")

    def check_shards(self, instructions: Sequence[Any]) -> None:
        """Refuses a missing or cut shard among those that `instructions` touch."""
        touched = {os.fspath(piece.filename) for piece in instructions}
        for name, split in self.info.splits.items():
            paths = [os.fspath(path) for path in split.filepaths]
            if self.manifest is not None:
                shards = zip(paths, self.manifest.splits[name].shards, strict=True)
                wanted = {path: shard.size for path, shard in shards if path in touched}
                for path, size in zip(wanted, _sizes(list(wanted)), strict=True):
                    if size != wanted[path]:
                        fault = "truncated" if size < wanted[path] else "altered"
                        cause = f"the shard is {fault}: it has {size} bytes, not {wanted[path]}"
                        raise DatasetError(path, cause, REBUILD)
            elif touched.intersection(paths):
                self._check_by_total(split, paths, touched)

    def _check_by_total(self, split: Any, paths: list[str], touched: set[str]) -> None:
        # TFDS keeps only a split's total, with the framing or without it.
        totals = (split.num_bytes, split.num_bytes + FRAME_BYTES * split.num_examples)
        needed = {p: n for p, n in zip(paths, split.shard_lengths, strict=True) if p in touched}
        if sum(_sizes(list(needed))) not in totals and not self.is_remote:
            for path, expected in needed.items():
                check_count(path, sum(1 for _ in record_lengths(path)), expected)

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


def check_count(path: str, found: int, expected: int) -> None:
    if found != expected:
        fault = "truncated" if found < expected else "altered"
        cause = f"the shard is {fault}: it has {found} records, not {expected}"
        raise DatasetError(path, cause, REBUILD)


def _sizes(paths: Sequence[str]) -> list[int]:
    def size(path: str) -> int:
        try:
            return epath.Path(path).stat().length if "://" in path else os.stat(path).st_size
        except OSError:
            raise DatasetError(path, "the shard is missing", REBUILD) from None

    if not any("://" in path for path in paths):
        return list(map(size, paths))
    with ThreadPoolExecutor(32) as pool:
        return list(pool.map(size, paths))


def stored_of(builder: Any) -> Stored:
    folder, info = os.fspath(builder.data_dir), builder.info
    try:
        manifest = read_manifest(folder)
    except DatasetError as error:
        warn(f"{error} Loading without it.")
        manifest = None
    if manifest is not None:
        counts = {n: [shard.num_examples for shard in s.shards] for n, s in manifest.splits.items()}
        if counts != {name: list(split.shard_lengths) for name, split in info.splits.items()}:
            warn(f"The manifest in {folder} describes other shards. Loading without it.")
            manifest = None
    return Stored(folder, info, manifest)


def open_stored(name: Any, data_dir: str | os.PathLike[str] | None = None) -> Stored:
    """Opens `name[/config][:version]`, a dataset's own folder, or a builder. Never downloads."""
    folder = name.data_dir if hasattr(name, "data_dir") else find_folder(name, data_dir)
    try:
        return stored_of(tfds.builder_from_directory(folder))
    except DatasetError:
        raise
    except Exception as error:  # TFDS passes on whatever its JSON and proto parsers raise
        cause = f"TFDS cannot open the dataset ({' '.join(str(error).split())[:200]})"
        raise DatasetError(folder, cause, REBUILD) from None


def find_folder(name: Any, data_dir: str | os.PathLike[str] | None) -> str:
    name = _supported(name)
    if (epath.Path(name).expanduser() / _INFO_FILE).exists():
        return name if "://" in name else os.path.abspath(os.path.expanduser(name))
    full, _, version = name.partition(":")
    roots = tfds_private.data_dirs(None if data_dir is None else _supported(data_dir))
    for root in roots:
        base = epath.Path(root if "://" in root else os.path.abspath(root)) / full
        settings = base / ".config" / "metadata.json"
        if settings.exists():
            base /= json.loads(settings.read_text())["default_config_name"]
        built = [v for v in _versions(base) if not version or _matches(v, version)]
        if built:
            return os.fspath(base / str(max(built)))
    there = [found for root in roots for found in list_names(root)]
    remedy = "Build it first (`scitfds build` or `scitfds convert`), or pass the right data_dir."
    listing = f" (it has: {', '.join(there[:12])})" if there else ""
    raise DatasetError(", ".join(roots), f"no dataset '{name}' is built here{listing}", remedy)


def _supported(location: Any) -> str:
    path = os.fspath(location).removeprefix("file://")
    try:
        epath.Path(path)
    except KeyError:  # an unknown scheme
        raise UsageError(
            f"TFDS cannot read {path}. Use a mounted folder, gs:// or s3://."
        ) from None
    return path


def _matches(version: Any, pattern: str) -> bool:
    try:
        return version.match(pattern)
    except ValueError:
        raise UsageError(f"'{pattern}' is not a version such as 1.0.0 or 1.*.*.") from None


def _subfolders(folder: epath.Path) -> list[epath.Path]:
    try:
        return sorted(child for child in folder.iterdir() if child.is_dir())
    except OSError:
        return []


def _versions(folder: epath.Path) -> list[Any]:
    return [
        tfds.core.Version(child.name)
        for child in _subfolders(folder)
        if tfds.core.Version.is_valid(child.name) and (child / _INFO_FILE).exists()
    ]


def list_names(data_dir: str | os.PathLike[str]) -> list[str]:
    """Every dataset built in `data_dir`, as `name[/config]:version`."""
    names = []
    for dataset in _subfolders(epath.Path(data_dir)):
        if dataset.name != "downloads":
            homes = {dataset.name: dataset}
            homes |= {f"{dataset.name}/{config.name}": config for config in _subfolders(dataset)}
            names += [f"{n}:{v}" for n, home in homes.items() for v in sorted(_versions(home))]
    return names
