"""Whether a stored dataset is what a build would make now."""

import dataclasses
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, cast

from scitfds.errors import DatasetError
from scitfds.formats.discovery import natural_key
from scitfds.formats.parts import Sources
from scitfds.storage.manifest import (
    FILENAME,
    Manifest,
    SourceFile,
    modified_sources,
    size_and_mtime,
)
from scitfds.storage.privacy import ELSEWHERE, Disguise, alias, is_below, without_paths
from scitfds.storage.remote import Location
from scitfds.storage.tfrecord.framing import file_xxh128
from scitfds.support.types import Json

OVERWRITE = "Build it again with --overwrite, or choose another --data_dir."
_APPEND = "Add them with --append, or build it all again with --overwrite."
_SHOWN = 5


def stat_sources(sources: Sources) -> list[SourceFile]:
    return [SourceFile(sources.relative(file), *size_and_mtime(file)) for file in sources.files]


class Settings(NamedTuple):
    """All but the sources that shapes a dataset."""

    options: dict[str, Json]
    tfds_options: dict[str, Json]
    grown_from: str


def refuse_if_stale(
    folder: Path, stored: Manifest, settings: Settings, sources: Sources | None
) -> None:
    """With `sources` None, only the recorded files that are still in place are compared."""
    if sources is None:
        modified = modified_sources(stored.source_root, stored.sources)
        changes = [f"{path} has changed" for path in modified]
        _refuse(folder, [*_other_changes(folder, stored, settings), *changes], OVERWRITE)
    elif new := new_files(folder, rebased(stored, sources), settings, sources):
        _refuse(folder, [f"{path} is new" for path in new], _APPEND)


def new_files(
    folder: Path, stored: Manifest, settings: Settings, sources: Sources
) -> tuple[Path, ...]:
    """Refuses if more has happened than that files were added."""
    known = {file.path for file in stored.sources}
    # Links may reach one file by two spellings, and `rebased` keeps the last.
    sources = Sources(sources.root, (*{os.path.normpath(f): f for f in sources.files}.values(),))
    new = tuple(file for file in sources.files if sources.relative(file) not in known)
    if new and stored.options.get("converted"):
        _refuse(folder, [*_reordered(stored, settings, sources)], OVERWRITE)
        order = {"order": stored.options.get("order")}
        settings = settings._replace(options=settings.options | order)
    old = Sources(sources.root, tuple({*sources.files}.difference(new)))
    changes = [*_other_changes(folder, stored, settings), *changed_files(stored.sources, old)]
    _refuse(folder, changes and [*changes, *(f"{path} is new" for path in new)], OVERWRITE)
    return new


def _reordered(stored: Manifest, settings: Settings, sources: Sources) -> Iterator[str]:
    """Of a conversion that is kept in order. Where the new files come is its builder's to judge."""
    if not any(map(stored.options.get, ("keep_order", "steps", "split_at"))):
        return
    # A conversion notes its order only where that is not the natural one.
    given = {file.path for file in stored.sources} & {*map(sources.relative, sources.files)}
    natural = sorted(given.difference(stored.linked), key=natural_key)
    before, now = (
        [name for name in cast(list[str], options.get("order", natural)) if name in given]
        for options in (stored.options, settings.options)
    )
    if moved := [(old, new) for old, new in zip(before, now, strict=False) if old != new]:
        yield "the order of its files has changed: {1} now comes before {0}".format(*moved[0])


def rebased(stored: Manifest, sources: Sources) -> Manifest:
    """With the names that its sources have among these.

    New files may have come in folders beside the old root, and the manifest may not spell the
    names of files outside it.
    """
    root, before = sources.root, _earlier_root(stored, sources)
    if before == root and all(is_below(file.path) for file in stored.sources):
        return stored
    disguise = Disguise(stored.source_root or str(before))
    names = {os.path.normpath(file): sources.relative(file) for file in sources.files}
    names |= {alias(path): name for path, name in names.items()}

    def renamed(name: str) -> str:
        path, told = os.path.normpath(before / name), disguise.name(name)
        for form in path, told, os.path.normpath(before / told):
            if form in names:
                return names[form]
        return name if name.startswith(ELSEWHERE) else sources.relative(path)

    steps = stored.increments
    if before != root:
        steps = [dataclasses.replace(one, root=renamed(one.root)) for one in stored.history("")]
    return stored.with_names(renamed, source_root=str(root), increments=steps)


def _earlier_root(stored: Manifest, sources: Sources) -> Path:
    """The folder that the stored names are from: the root, or one below it that holds them all."""
    root, linked = sources.root, set(stored.linked)
    own = [file for file in stored.sources if is_below(file.path) and file.path not in linked]
    if not own or stored.source_root == str(root):
        return root
    first, files = own[0], {*map(str, sources.files)}
    ending = f"/{first.path}"
    holders = (Path(file.removesuffix(ending) or "/") for file in files if file.endswith(ending))
    for folder in sorted(
        holders, key=lambda one: (str(one) != stored.source_root, len(one.parts), one)
    ):
        is_known = str(folder) == stored.source_root
        is_alike = size_and_mtime(folder / first.path) == (first.size, first.mtime_ns)
        if is_known or (is_alike and all(str(folder / file.path) in files for file in own)):
            has_neighbours = not all(folder in file.parents for file in sources.files)
            return folder if root in folder.parents and has_neighbours else root
    return root


def _other_changes(folder: Path, stored: Manifest, settings: Settings) -> Iterator[str]:
    if stored.trial_limit not in (None, settings.tfds_options.get("max_examples_per_split")):
        cause = f"it is a trial build, truncated by --max_examples_per_split {stored.trial_limit}"
        raise DatasetError(folder, cause, OVERWRITE)
    if stored.grown_from not in ("", settings.grown_from):
        yield f"its builder's VERSION has changed from {stored.grown_from}"
    yield from _changed(stored.options, settings.options)
    # A TFDS flag that is not given again is no change: it does not alter the examples.
    yield from _changed(stored.tfds_options, stored.tfds_options | settings.tfds_options)
    for shard in stored.data_files:
        if not (path := folder / shard.name).is_file() or path.stat().st_size != shard.size:
            noun = "static field" if shard.name.endswith(".npy") else "shard"
            yield f"its {noun} {shard.name} has been cut or removed"
    yield from (f"its {name} is {fault}" for name, fault in altered_descriptions(folder, stored))


def _refuse(folder: Path, changes: Sequence[str], remedy: str) -> None:
    if changes:
        more = f"; and {len(changes) - _SHOWN} more" if len(changes) > _SHOWN else ""
        cause = f"since this dataset was built, {'; '.join(changes[:_SHOWN])}{more}"
        raise DatasetError(folder, cause, remedy)


def altered_descriptions(folder: Location, stored: Manifest) -> Iterator[tuple[str, str]]:
    """The name and fault of each file, but for shards and offsets, that is not as it was built."""
    if stored.xxh128 not in ("", stored.digest):
        yield FILENAME, "altered"
    for name, digest in stored.files.items():
        try:
            if file_xxh128(folder / name) != digest:
                yield name, "altered"
        except (FileNotFoundError, IsADirectoryError):
            yield name, "missing"


def _changed(before: Mapping[str, Json], now: Mapping[str, Json]) -> Iterator[str]:
    for name in sorted({*before, *now}):
        old, new = (json.dumps(side.get(name), sort_keys=True) for side in (before, now))
        if old != new and old != json.dumps(without_paths(now.get(name)), sort_keys=True):
            yield f"option {name} has changed from {old[:80]} to {new[:80]}"


def changed_files(before: Sequence[SourceFile], sources: Sources) -> Iterator[str]:
    old, new = ({file.path: file for file in side} for side in (before, stat_sources(sources)))
    for name in {**old, **new}:
        if old.get(name) != new.get(name):
            fate = "is gone" if name not in new else "has changed" if name in old else "is new"
            yield f"{sources.root / name} {fate}"
