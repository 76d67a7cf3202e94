"""Checks a built dataset: its files against its manifest, and its values against its sources."""

import collections
import functools
import itertools
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import cast

import numpy as np
import tensorflow_datasets as tfds

from scitfds.building import static
from scitfds.building.builder import PartsBuilder
from scitfds.building.digests import Digester, Digests
from scitfds.building.growth import Growth, differences, joined_notes
from scitfds.building.staleness import altered_descriptions
from scitfds.errors import DatasetError
from scitfds.formats.hdf5.blocks import plain_reads
from scitfds.formats.parts import Part, Sources
from scitfds.storage.locating import built_versions
from scitfds.storage.manifest import Manifest, ManifestSplit, Shard
from scitfds.storage.object_client import RemoteError
from scitfds.storage.offsets import load_array
from scitfds.storage.remote import Location
from scitfds.storage.tfrecord.framing import FRAME_BYTES, file_xxh128, read_records, record_lengths
from scitfds.support.console import progress
from scitfds.support.machine import usable_cores
from scitfds.support.types import Json
from scitfds.tf import tfds_private
from scitfds.tf.registry import FOLDER_BY_NAME

_SHOWN = 10
_REMOTE_THREADS = 16


def file_problems(folder: Location, manifest: Manifest) -> list[str]:
    """One line for each file that is missing, cut, swapped or altered."""
    shards = manifest.data_files
    name_by_digest = {shard.xxh128: shard.name for shard in shards}
    problems = []
    with ThreadPoolExecutor(
        usable_cores() if isinstance(folder, Path) else _REMOTE_THREADS
    ) as pool:
        faults = pool.map(lambda shard: _fault(folder / shard.name, shard, name_by_digest), shards)
        with progress("Checking", len(shards), "shards") as bar:
            for shard, fault in zip(shards, faults, strict=True):
                bar.update()
                problems += [f"{folder / shard.name}: {fault}"] if fault else []
    problems = problems or [
        p for s in manifest.splits.values() for p in _offset_problems(folder, s)
    ]
    problems += (f"{folder / n}: {fault}" for n, fault in altered_descriptions(folder, manifest))
    # TFDS would take the names in it for a label that has none.
    listed = folder.glob("*.labels.txt") if isinstance(folder, Path) else ()
    added = (p for p in listed if p.name not in (manifest.files or [p.name]))
    return [*problems, *(f"{path}: added since the build" for path in added)]


def _fault(path: Location, shard: Shard, name_by_digest: Mapping[str, str]) -> str | None:
    try:
        size, digest = path.stat().st_size, file_xxh128(path)
    except FileNotFoundError:
        return "missing"
    except OSError as error:
        return f"unreadable ({error.strerror})"
    if digest == shard.xxh128:
        return None
    if digest in name_by_digest:
        return f"swapped: it holds what belongs in {name_by_digest[digest]}"
    fault = f"cut: {size} of {shard.size} bytes" if size < shard.size else "altered"
    if ".tfrecord" not in path.name:
        return fault
    try:
        count = sum(1 for _ in read_records(path))
    except RemoteError:
        raise
    except DatasetError as error:
        return f"{fault} ({error.args[1]})"
    if count == shard.num_examples:
        return "altered (its records are well formed, but not the ones that were written)"
    return f"{fault} (it holds {count} whole records, not {shard.num_examples})"


def _offset_problems(folder: Location, split: ManifestSplit) -> Iterator[str]:
    if split.offsets is None or not (path := folder / split.offsets).exists():
        return  # the loader works without them
    try:
        offsets, first = load_array(path), 0
        for shard in split.shards:
            recorded = np.diff(offsets[first : first + shard.num_examples + 1]) - FRAME_BYTES
            if not np.array_equal(recorded, np.fromiter(record_lengths(folder / shard.name), int)):
                raise ValueError
            first += shard.num_examples
    except (OSError, ValueError, EOFError):
        yield f"{path}: altered (delete it; the loader works without it)"


def source_problems(
    builder: PartsBuilder,
    manifest: Manifest,
    folder: Location,
    stored: tfds.core.DatasetInfo,
    manual_dir: Path,
) -> Iterator[str]:
    """Each example is reduced to a short digest, so that all of them fit in memory."""
    with tempfile.TemporaryDirectory() as scratch, plain_reads():
        config = tfds.download.DownloadConfig(manual_dir=manual_dir)
        sources = builder._find_sources(tfds_private.download_manager(builder, scratch, config))
        counts = collections.Counter[str]()
        shards = {name: iter(split.shards) for name, split in manifest.splits.items()}
        history, notes = manifest.history(str(stored.version)), dict[str, Json]()
        # A dataset that has been appended to knows which sources went into which version.
        older = built_versions(folder.parent)[:-1] if isinstance(folder, Path) else []
        has_grown = len(history) > 1 or folder.name in older
        files = [sources.root / file.path for file in manifest.sources]
        ends = itertools.accumulate((step.num_sources for step in history), initial=0)
        for step, (first, end) in zip(history, itertools.pairwise(ends), strict=True):
            root = sources.root / step.root
            own = Sources(root, tuple(files[first:end])) if has_grown else sources
            growth = Growth(
                folder, stored, Sources(root, tuple(files[:first])), own, dict(counts), notes
            )
            plan = builder._make_plan(own, Path(scratch), growth if first else None)
            notes = joined_notes(notes, plan.notes)
            for file, subject, names in differences(builder.info, stored):
                yield f"{folder / file}: its {subject} are not those of the sources{names}"
            for name in static.differing(plan.static, manifest.static):
                yield f"{folder}: its static field '{name}' is not that of the sources"
            for name in dict.fromkeys([*step.num_shards, *plan.splits]):
                some = [*itertools.islice(shards.get(name, ()), step.num_shards.get(name, 0))]
                counts[name] += sum(shard.num_examples for shard in some)
                parts = plan.splits.get(name, [])
                compare = functools.partial(_split_problems, builder, manifest, folder, name, some)
                problems = list(compare(parts, alone=False))
                # A user's builder may keep state that does not reach other processes.
                is_ours = manifest.options.get("converted") or manifest.name in FOLDER_BY_NAME
                yield from compare(parts, alone=True) if problems and not is_ours else problems


def _split_problems(
    builder: PartsBuilder,
    manifest: Manifest,
    folder: Location,
    name: str,
    shards: Sequence[Shard],
    parts: Sequence[Part],
    alone: bool,
) -> Iterator[str]:
    count, digester = sum(shard.num_examples for shard in shards), Digester(builder, name)
    files, left = [folder / shard.name for shard in shards], manifest.trial_limit
    given: list[Digests] = []
    with progress(f"Comparing {name}", count, "examples") as bar:
        for part in parts if left is not None else ():
            given.append(digester(part, left))
            if not (left := cast(int, left) - len(given[-1].values)):
                break
        holders = [*parts, *files] if left is None else files
        found = given + digester.each(holders, lambda some: bar.update(len(some.hashes)), alone)
    given, stored = found[: len(found) - len(files)], found[len(found) - len(files) :]
    expected = np.concatenate([np.empty(0, np.uint64), *(some.values for some in given)])
    order = np.arange(len(expected))
    options = manifest.tfds_options
    if given and not (builder.info.disable_shuffling or options.get("nondeterministic_order")):
        hashes = np.concatenate([some.hashes for some in given])
        order = np.lexsort((hashes[:, 1], hashes[:, 0]))
        if options.get("ignore_duplicates"):
            order = order[np.unique(hashes[order], axis=0, return_index=True)[1]]
    if len(order) != count:
        yield f"split '{name}': the sources hold {len(order)} examples, the shards {count}"
        return

    differing, ends = 0, np.cumsum([len(some.values) for some in given])
    for file, (values, _) in zip(files, stored, strict=True):
        own, order = np.split(order, [len(values)])
        for record in np.flatnonzero(values != expected[own]).tolist():
            if (differing := differing + 1) <= _SHOWN:
                source = parts[np.searchsorted(ends, own[record], "right")].path
                yield f"{file}: record {record} differs from its source {source}"
    if differing > _SHOWN:
        yield f"split '{name}': {differing - _SHOWN} more records differ"
