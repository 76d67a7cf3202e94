"""The manifest that lies beside a dataset's shards. docs/format.md describes it."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from stat import S_ISDIR
from typing import TypeVar, cast

import xxhash

from scitfds.errors import DatasetError
from scitfds.storage import privacy
from scitfds.storage.locating import MANIFEST_FILE, path_of
from scitfds.storage.remote import read_if_there
from scitfds.support.files import walk_once
from scitfds.support.types import Json, PathLike

T = TypeVar("T", "SourceFile", "Shard", "StaticField", "ManifestSplit", "Increment", "Manifest")
FILENAME = MANIFEST_FILE
FORMAT_VERSION = 1
REBUILD = "Restore it from a copy, or build the dataset again with --overwrite."


@dataclasses.dataclass(frozen=True)
class SourceFile:
    path: str  # from the manifest's source_root, or as `privacy` names it
    size: int
    mtime_ns: int


@dataclasses.dataclass(frozen=True)
class Shard:
    name: str
    num_examples: int
    size: int
    xxh128: str


@dataclasses.dataclass(frozen=True)
class StaticField:
    """An array that all examples share."""

    name: str
    dtype: str
    shape: list[int]
    file: str
    size: int
    xxh128: str

    def as_shard(self) -> Shard:
        """Its file is checked as a shard of no records would be."""
        return Shard(self.file, 0, self.size, self.xxh128)


@dataclasses.dataclass(frozen=True)
class ManifestSplit:
    shards: list[Shard]
    num_bytes: int  # of the serialized examples, as TFDS counts them
    offsets: str | None = None
    # In a dataset kept in source order: the rows at which another source file begins.
    file_starts: list[int] = dataclasses.field(default_factory=list)
    checksums: str | None = None  # the file of them, which earlier releases did not write

    @property
    def num_examples(self) -> int:
        return sum(shard.num_examples for shard in self.shards)


@dataclasses.dataclass(frozen=True)
class Increment:
    """What one version added: the next so many of the sources, and of each split's shards."""

    version: str
    built_at: str
    num_sources: int
    num_shards: dict[str, int]
    root: str = ""  # what was the source_root then, below today's


@dataclasses.dataclass(frozen=True)
class Manifest:
    name: str
    options: dict[str, Json]
    tfds_options: dict[str, Json]
    source_root: str  # empty where it is not known, as to anyone but its author
    sources: list[SourceFile]
    splits: dict[str, ManifestSplit]
    synthetic: bool
    notes: dict[str, Json]
    scitfds_version: str
    built_at: str
    format_version: int = FORMAT_VERSION
    # The first release wrote neither.
    files: dict[str, str] = dataclasses.field(default_factory=dict)  # digests of the descriptions
    xxh128: str = ""
    # Of a dataset that was appended to.
    grown_from: str = ""  # the version in its builder's code
    increments: list[Increment] = dataclasses.field(default_factory=list)
    static: list[StaticField] = dataclasses.field(default_factory=list)

    @property
    def data_files(self) -> list[Shard]:
        """The shards, and the files of static fields."""
        shards = (shard for split in self.splits.values() for shard in split.shards)
        return [*shards, *(field.as_shard() for field in self.static)]

    def history(self, version: str) -> list[Increment]:
        """`version` is the dataset's own."""
        shards = {name: len(split.shards) for name, split in self.splits.items()}
        return self.increments or [Increment(version, self.built_at, len(self.sources), shards)]

    @property
    def digest(self) -> str:
        """Of what no other file confirms. The list is fixed, so that a release may add keys."""
        splits = {name: [s.num_bytes, s.offsets, s.file_starts] for name, s in self.splits.items()}
        facts = self.name, self.options, self.tfds_options, self.synthetic, self.notes, self.files
        return xxhash.xxh3_128_hexdigest(json.dumps([*facts, splits], sort_keys=True).encode())

    @property
    def trial_limit(self) -> int | None:
        return cast(int | None, self.tfds_options.get("max_examples_per_split"))

    @property
    def linked(self) -> list[str]:
        """The sources that a converted dataset reached only through links in the others."""
        return cast(list[str], self.notes.get("linked", []))

    def with_names(self, rename: Callable[[str], str], **changes: object) -> "Manifest":
        """With other names for its sources, wherever it gives them."""
        options, notes = dict(self.options), dict(self.notes)
        if options.get("converted"):
            lists = [(options, "order"), (options, "static_files")]
            for section, key in *lists, (notes, "linked"), (notes, "passed_over"):
                if key in section:
                    section[key] = [*map(rename, cast(list[str], section[key]))]
            if "table" in options:
                options["table"] = rename(cast(str, options["table"]))
        sources = [dataclasses.replace(file, path=rename(file.path)) for file in self.sources]
        return self._changed(options=options, notes=notes, sources=sources, **changes)

    def shareable(self) -> "Manifest":
        """Without the paths of its author's machine."""
        if not self.source_root:
            return self
        disguise = privacy.Disguise(self.source_root)
        steps = [dataclasses.replace(one, root=disguise.name(one.root)) for one in self.increments]
        told = self.with_names(disguise.name, source_root="", increments=steps)
        if self.options.get("converted"):  # its other options are paths within files
            return told
        options, notes = privacy.without_paths(self.options), disguise.text(self.notes)
        return told._changed(options=options, notes=notes)

    def _changed(self, **changes: object) -> "Manifest":
        """Its digest follows, unless that shows damage."""
        changed = dataclasses.replace(self, **changes)  # type: ignore[arg-type]
        is_sound = self.xxh128 == self.digest
        return dataclasses.replace(changed, xxh128=changed.digest) if is_sound else changed

    def write(self, folder: Path) -> None:
        whole = _parse(_content(self))  # as it will be read
        whole = dataclasses.replace(whole, xxh128=whole.digest)
        told = _content(whole.shareable())
        text = json.dumps(told, indent=1).encode()
        privacy.remember(text, {k: v for k, v in _content(whole).items() if v != told[k]})
        (folder / FILENAME).write_bytes(text)


def _content(manifest: Manifest) -> dict:
    return json.loads(json.dumps(manifest, default=vars))


def read_manifest(folder: PathLike) -> Manifest | None:
    """None for a dataset that has no manifest."""
    path = path_of(folder) / FILENAME
    try:
        if (text := read_if_there(path)) is None:
            return None
        content = json.loads(text)
        if (version := content["format_version"]) > FORMAT_VERSION:
            cause = f"its format version is {version}, which a later release of scitfds wrote"
            raise DatasetError(path, cause, "Upgrade scitfds.")
        if isinstance(path, Path) and (left_out := privacy.recall(text)):
            with contextlib.suppress(KeyError, TypeError, AttributeError):
                if (whole := _parse(content | left_out)).xxh128 == whole.digest:
                    return whole
        return _parse(content)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise DatasetError(path, f"the manifest is damaged ({error})", REBUILD) from error


def _parse(content: dict) -> Manifest:
    sources = [_known(SourceFile, source) for source in content["sources"]]
    splits = {name: parse_split(split) for name, split in content["splits"].items()}
    steps = [_known(Increment, step) for step in content.get("increments", [])]
    static = [_known(StaticField, field) for field in content.get("static", [])]
    parsed = {"sources": sources, "splits": splits, "increments": steps, "static": static}
    return _known(Manifest, content | parsed)


def parse_split(content: dict) -> ManifestSplit:
    return _known(
        ManifestSplit, {**content, "shards": [_known(Shard, one) for one in content["shards"]]}
    )


def _known(cls: type[T], content: dict) -> T:
    """Passes over keys that a later release has added."""
    return cls(**{key: value for key, value in content.items() if key in cls.__dataclass_fields__})


def size_and_mtime(source: Path) -> tuple[int, int]:
    """Of a file or, for a folder such as a Zarr store, the sum and the newest of all in it."""
    stat = source.stat()
    if not S_ISDIR(stat.st_mode):
        return stat.st_size, stat.st_mtime_ns
    size, newest = 0, 0
    for folder, _, names in walk_once(source):
        for name in names:
            with contextlib.suppress(FileNotFoundError):  # a broken link
                stat = os.stat(os.path.join(folder, name))
                size, newest = size + stat.st_size, max(newest, stat.st_mtime_ns)
    return size, newest


def modified_sources(root: str, recorded: Iterable[SourceFile]) -> Iterator[Path]:
    """Recorded sources that are still in place but differ. One that is gone is no change."""
    for source in recorded if root else ():
        path = Path(root, source.path)
        try:
            now = size_and_mtime(path)
        except OSError:
            continue
        if now != (source.size, source.mtime_ns):
            yield path
