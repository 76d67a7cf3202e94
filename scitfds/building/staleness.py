"""Whether a stored dataset is what a build would make now."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from scitfds.errors import DatasetError
from scitfds.formats.parts import Sources
from scitfds.storage.manifest import (
    FILENAME,
    Manifest,
    SourceFile,
    modified_sources,
    size_and_mtime,
)
from scitfds.storage.tfrecord.framing import file_xxh128
from scitfds.support.types import Json

OVERWRITE = "Build it again with --overwrite, or choose another --data_dir."
_SHOWN = 5


def stat_sources(sources: Sources) -> list[SourceFile]:
    return [SourceFile(sources.relative(file), *size_and_mtime(file)) for file in sources.files]


def refuse_if_stale(
    folder: Path,
    stored: Manifest,
    options: Mapping[str, Json],
    tfds_options: Mapping[str, Json],
    sources: Sources | None,
) -> None:
    """With `sources` None, only the recorded files that are still in place are compared."""
    if stored.trial_limit not in (None, tfds_options.get("max_examples_per_split")):
        cause = f"it is a trial build, truncated by --max_examples_per_split {stored.trial_limit}"
        raise DatasetError(folder, cause, OVERWRITE)
    # A TFDS flag that is not given again is no change: it does not alter the examples.
    given = {**stored.tfds_options, **tfds_options}
    changes = [*_changed(stored.options, options), *_changed(stored.tfds_options, given)]
    if sources is None:
        modified = modified_sources(stored.source_root, stored.sources)
        changes += (f"{path} has changed" for path in modified)
    else:
        changes += changed_files(stored.sources, sources)
    for shard in (shard for split in stored.splits.values() for shard in split.shards):
        if not (path := folder / shard.name).is_file() or path.stat().st_size != shard.size:
            changes.append(f"its shard {shard.name} has been cut or removed")
    changes += (f"its {name} is {fault}" for name, fault in altered_descriptions(folder, stored))
    if changes:
        more = f"; and {len(changes) - _SHOWN} more" if len(changes) > _SHOWN else ""
        cause = f"since this dataset was built, {'; '.join(changes[:_SHOWN])}{more}"
        raise DatasetError(folder, cause, OVERWRITE)


def altered_descriptions(folder: Path, stored: Manifest) -> Iterator[tuple[str, str]]:
    """The name and fault of each file, but for shards and offsets, that is not as it was built."""
    if stored.xxh128 not in ("", stored.digest):
        yield FILENAME, "altered"
    for name, digest in stored.files.items():
        if not (folder / name).is_file():
            yield name, "missing"
        elif file_xxh128(folder / name) != digest:
            yield name, "altered"


def _changed(before: Mapping[str, Json], now: Mapping[str, Json]) -> Iterator[str]:
    for name in sorted({*before, *now}):
        old, new = (json.dumps(side.get(name), sort_keys=True) for side in (before, now))
        if old != new:
            yield f"option {name} has changed from {old[:80]} to {new[:80]}"


def changed_files(before: Sequence[SourceFile], sources: Sources) -> Iterator[str]:
    old, new = ({file.path: file for file in side} for side in (before, stat_sources(sources)))
    for name in {**old, **new}:
        if old.get(name) != new.get(name):
            fate = "is gone" if name not in new else "has changed" if name in old else "is new"
            yield f"{sources.root / name} {fate}"
