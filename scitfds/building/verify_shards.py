"""Checks the files of a built dataset against its manifest."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from scitfds.errors import DatasetError
from scitfds.storage.manifest import Manifest, Shard, Split
from scitfds.storage.tfrecord.framing import FRAME_BYTES, file_xxh128, read_records, record_lengths
from scitfds.support.console import progress
from scitfds.support.machine import usable_cores


def shard_problems(folder: Path, manifest: Manifest) -> list[str]:
    """One line for each shard that is missing, cut, swapped or altered."""
    shards = [shard for split in manifest.splits.values() for shard in split.shards]
    name_by_digest = {shard.xxh128: shard.name for shard in shards}
    problems = []
    with (
        ThreadPoolExecutor(usable_cores()) as pool,
        progress("Checking", len(shards), "shards") as bar,
    ):
        faults = pool.map(lambda shard: _fault(folder / shard.name, shard, name_by_digest), shards)
        for shard, fault in zip(shards, faults, strict=True):
            bar.update()
            if fault:
                problems.append(f"{folder / shard.name}: {fault}")
    if not problems:
        for split in manifest.splits.values():
            problems += _offset_problems(folder, split)
    return problems


def _fault(path: Path, shard: Shard, name_by_digest: Mapping[str, str]) -> str | None:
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
    except DatasetError as error:
        return f"{fault} ({error.args[1]})"
    if count == shard.num_examples:
        return "altered (its records are well formed, but not the ones that were written)"
    return f"{fault} (it holds {count} whole records, not {shard.num_examples})"


def _offset_problems(folder: Path, split: Split) -> Iterator[str]:
    if split.offsets is None or not (path := folder / split.offsets).exists():
        return  # the loader works without them
    try:
        offsets, first = np.load(path, "r", allow_pickle=False), 0
        for shard in split.shards:
            recorded = np.diff(offsets[first : first + shard.num_examples + 1]) - FRAME_BYTES
            if not np.array_equal(recorded, np.fromiter(record_lengths(folder / shard.name), int)):
                raise ValueError
            first += shard.num_examples
    except (OSError, ValueError, EOFError):
        yield f"{path}: altered (delete it; the loader works without it)"
