"""The manifest that lies beside a dataset's shards. docs/format.md describes it."""

import dataclasses
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import cast

from scitfds.errors import DatasetError
from scitfds.storage.locating import path_of
from scitfds.support.types import Json, PathLike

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
    options: dict[str, Json]
    tfds_options: dict[str, Json]
    source_root: str
    sources: list[SourceFile]
    splits: dict[str, Split]
    synthetic: bool
    notes: dict[str, Json]
    scitfds_version: str
    built_at: str
    format_version: int = FORMAT_VERSION

    @property
    def trial_limit(self) -> int | None:
        return cast(int | None, self.tfds_options.get("max_examples_per_split"))

    @property
    def linked(self) -> list[str]:
        """The sources that a converted dataset reached only through links in the others."""
        return cast(list[str], self.notes.get("linked", []))

    def write(self, folder: Path) -> None:
        (folder / FILENAME).write_text(json.dumps(dataclasses.asdict(self), indent=1))


def read_manifest(folder: PathLike) -> Manifest | None:
    """None for a dataset that has no manifest."""
    path = path_of(folder) / FILENAME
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
        raise DatasetError(path, f"the manifest is damaged ({error})", REBUILD) from error


def parse_split(content: dict) -> Split:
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
