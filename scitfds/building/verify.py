"""Checks a built dataset: its files against its manifest, and its values against its sources."""

import array
import collections
import hashlib
import itertools
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tensorflow_datasets as tfds

from scitfds.building import static
from scitfds.building.builder import PartsBuilder
from scitfds.building.features import proto_nodes
from scitfds.building.growth import Growth, differences, joined_notes
from scitfds.building.plain import checked_examples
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
from scitfds.support import nests
from scitfds.support.console import progress
from scitfds.support.machine import usable_cores
from scitfds.support.types import Json
from scitfds.tf import tfds_private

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
    """The source side takes no fast path: h5py reads it, and stock TFDS encodes it.

    Each example is reduced to a short digest, so that all of them fit in memory.
    """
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
                yield from _split_problems(builder, manifest, folder, name, some, parts)


def _split_problems(
    builder: PartsBuilder,
    manifest: Manifest,
    folder: Location,
    name: str,
    shards: Sequence[Shard],
    parts: Sequence[Part],
) -> Iterator[str]:
    proto, compressed = builder.info.features.to_proto(), set()
    for path, node in proto_nodes(proto):
        if node.tensor.encoding == "zlib":
            node.tensor.encoding = "bytes"
            compressed |= {nests.joined(path), nests.joined((*path, "value"))}
    serialize = tfds.features.FeatureConnector.from_proto(proto).serialize_example
    count = sum(shard.num_examples for shard in shards)

    hash_key, table = tfds_private.key_hasher(name), array.array("Q")
    examples = ((n, *e) for n, part in enumerate(parts) for e in checked_examples(builder, part))
    with progress(f"Comparing {name}", count, "examples") as bar:
        for number, key, example in itertools.islice(examples, manifest.trial_limit):
            table.extend((*divmod(hash_key(key), 2**64), _digest(serialize(example)), number))
            bar.update()
    rows = np.frombuffer(table, np.uint64).reshape(-1, 4)
    if not (builder.info.disable_shuffling or manifest.tfds_options.get("nondeterministic_order")):
        rows = rows[np.lexsort((rows[:, 1], rows[:, 0]))]
        if manifest.tfds_options.get("ignore_duplicates"):
            rows = rows[np.unique(rows[:, :2], axis=0, return_index=True)[1]]
    if len(rows) != count:
        yield f"split '{name}': the sources hold {len(rows)} examples, the shards {count}"
        return

    differing = 0
    for file in (folder / shard.name for shard in shards):
        stored = np.fromiter((_digest(record, compressed) for record in _records(file)), np.uint64)
        (*_, expected, origins), rows = rows[: len(stored)].T, rows[len(stored) :]
        for record in np.flatnonzero(stored != expected).tolist():
            if (differing := differing + 1) <= _SHOWN:
                source = parts[origins[record]].path
                yield f"{file}: record {record} differs from its source {source}"
    if differing > _SHOWN:
        yield f"split '{name}': {differing - _SHOWN} more records differ"


def _records(path: Location) -> Iterator[bytes]:
    if ".tfrecord" in path.name:
        return read_records(path)
    from array_record.python.array_record_data_source import ArrayRecordDataSource

    source = ArrayRecordDataSource([str(path)])
    return (source[index] for index in range(len(source)))


def _digest(record: bytes, compressed: Iterable[str] = ()) -> int:
    example = tfds_private.example_proto().FromString(record)
    for name in set(compressed).intersection(example.features.feature):
        values = example.features.feature[name].bytes_list.value
        values[:] = list(map(zlib.decompress, values))
    canonical = example.SerializeToString(deterministic=True)
    return int.from_bytes(hashlib.sha256(canonical).digest()[:8], "little")
