"""The manifest that lies beside a dataset's shards. docs/format.md describes it."""

import dataclasses
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from etils import epath

from scitfds.errors import DatasetError

FILENAME = "scitfds_manifest.json"
FORMAT_VERSION = 1
REBUILD = "Restore it from a copy, or build the dataset again with --overwrite."


@dataclasses.dataclass(frozen=True)
class SourceFile:
    path: str  # relative to the manifest's source_root, where it lies below it
    size: int
    mtime_ns: int


@dataclasses.dataclass(frozen=True)
class Shard:
    name: str
    num_examples: int
    size: int
    xxh128: str


@dataclasses.dataclass(frozen=True)
class Split:
    shards: list[Shard]
    num_bytes: int  # of the serialized examples, as TFDS counts them
    offsets: str | None = None
    # In a dataset kept in source order: the rows at which another source file begins.
    file_starts: list[int] = dataclasses.field(default_factory=list)


@dataclasses.dataclass(frozen=True)
class Manifest:
    name: str
    options: dict[str, Any]
    tfds_options: dict[str, Any]
    source_root: str
    sources: list[SourceFile]
    splits: dict[str, Split]
    synthetic: bool
    notes: dict[str, Any]
    scitfds_version: str
    built_at: str
    format_version: int = FORMAT_VERSION

    @property
    def trial_limit(self) -> int | None:
        return self.tfds_options.get("max_examples_per_split")

    def write(self, folder: Path) -> None:
        (folder / FILENAME).write_text(json.dumps(dataclasses.asdict(self), indent=1))


def read_manifest(folder: str | os.PathLike[str]) -> Manifest | None:
    """None for a dataset that has no manifest."""
    path = epath.Path(folder) / FILENAME
    if not path.exists():
        return None
    try:
        content = json.loads(path.read_text())
        if content["format_version"] > FORMAT_VERSION:
            cause = f"its format version is {content['format_version']}"
            raise DatasetError(path, cause, "Upgrade scitfds.")
        content["sources"] = [SourceFile(**source) for source in content["sources"]]
        content["splits"] = {name: parse_split(split) for name, split in content["splits"].items()}
        return Manifest(**content)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise DatasetError(path, f"the manifest is damaged ({error})", REBUILD) from None


def parse_split(content: dict[str, Any]) -> Split:
    return Split(**{**content, "shards": [Shard(**shard) for shard in content["shards"]]})


def modified_sources(root: str, recorded: Iterable[SourceFile]) -> Iterator[Path]:
    """Recorded sources that are still in place but differ. One that is gone is no change."""
    for source in recorded:
        path = Path(root, source.path)
        try:
            stat = path.stat()
        except OSError:
            continue
        if (stat.st_size, stat.st_mtime_ns) != (source.size, source.mtime_ns):
            yield path
