"""What is checked of whole shards beforehand, where their reader cannot check each record's build.

That is TensorFlow, or any reader of shards that have no checksums. The cost is bounded.
"""

import itertools
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import IO

import numpy as np

from scitfds.errors import DatasetError
from scitfds.storage.checksums import UNCHECKED, Checksums, open_binary, read_checksums
from scitfds.storage.dataset import StoredDataset
from scitfds.storage.offsets import read_offsets
from scitfds.storage.remote import Location, RemotePath
from scitfds.storage.tfrecord import framing

# So much is hashed too soon for anyone to notice: before our own loader starts, and TensorFlow.
HASHED_BYTES = 64 << 20
_HASHED_BYTES_FOR_TENSORFLOW = 256 << 20
# Nobody would rather wait for more than restore the file of checksums.
_MOST_HASHED_BYTES = 1 << 30
_SAMPLED_RECORDS = 1 << 12
_REMOTE_THREADS = 32


def check_unsummed(
    stored: StoredDataset, name: str, paths: Collection[str], checksums: Checksums | None
) -> None:
    """Hashes those of `paths` that are in this split and have no sums, if that is quick."""
    sizes = _sizes(stored, name, paths)
    if checksums:
        pairs = zip(stored.splits[name].paths, checksums.entries, strict=True)
        sizes = {path: sizes[path] for path, entry in pairs if path in sizes and not entry.group}
    listed = stored.manifest and stored.manifest.splits[name].checksums
    if listed and not checksums:  # as in the middle of an upload
        can_hash = isinstance(stored.location, RemotePath) or not stored.is_remote
        if sum(sizes.values()) > _MOST_HASHED_BYTES or not can_hash:
            raise stored.mixed(listed, "the manifest lists it, and it is missing")
        _check_hashes(stored, sizes)
    elif sum(sizes.values()) <= HASHED_BYTES and not stored.is_remote:
        _check_hashes(stored, sizes)


def check_shards(stored: StoredDataset, paths: Iterable[str]) -> None:
    """For TensorFlow: refuses any of them that is missing, cut, or seen to be of another build.

    A small split is hashed. Of a large one, records from all over each shard meet their sums.
    """
    stored.check_sizes(touched := set(paths))
    for name, split in stored.manifest.splits.items() if stored.manifest else ():
        sizes = _sizes(stored, name, touched)
        if not sizes:
            continue
        if sum(sizes.values()) <= _HASHED_BYTES_FOR_TENSORFLOW and not stored.is_remote:
            _check_hashes(stored, sizes)
            continue
        check_unsummed(stored, name, touched, checksums := read_checksums(stored.location, split))
        if checksums:
            offsets = None if stored.is_remote else read_offsets(stored.location, split)
            _check_samples(stored, name, sizes, checksums, offsets)


def _sizes(stored: StoredDataset, name: str, paths: Collection[str]) -> dict[str, int]:
    shards = stored.manifest.splits[name].shards if stored.manifest else []
    pairs = zip(stored.splits[name].paths, shards, strict=False)
    return {path: shard.size for path, shard in pairs if path in paths}


def _check_hashes(stored: StoredDataset, paths: Iterable[str]) -> None:
    for path in paths:
        if framing.file_xxh128(stored.file(path)) != stored.shard_hashes[path]:
            cause = "the shard is corrupt, or from another build than the manifest"
            raise DatasetError(path, cause, f"{framing.MIXED} {UNCHECKED}")


def _check_samples(
    stored: StoredDataset,
    name: str,
    paths: Collection[str],
    checksums: Checksums,
    offsets: np.ndarray | None,
) -> None:
    """Without `offsets`, only the first records of a shard can be found."""
    split = stored.splits[name]
    firsts = [*itertools.accumulate(split.shard_lengths, initial=0)]
    is_few = sum(s.num_examples for s in checksums.shards) <= _SAMPLED_RECORDS

    def check(shard: int) -> None:
        group, count = checksums.entries[shard].group, split.shard_lengths[shard]
        path, groups = stored.file(split.paths[shard]), -(-count // group)
        with open_binary(path) as file:
            _check_group(file, path, checksums, shard, 0)
            if offsets is None:
                return
            own = offsets[firsts[shard] : firsts[shard + 1] + 1]
            taken = groups if is_few else max(2, _SAMPLED_RECORDS // len(paths) // group)
            try:
                for number in np.unique(np.linspace(0, groups - 1, taken).round())[1:]:
                    file.seek(int(own[int(number) * group] - own[0]))
                    _check_group(file, path, checksums, shard, int(number))
            except (DatasetError, OSError):
                if checksums.fit_offsets(shard, own):  # otherwise they led astray
                    raise

    summed = (
        n for n, entry in enumerate(checksums.entries) if entry.record_bytes(checksums.shards[n])
    )
    with ThreadPoolExecutor(_REMOTE_THREADS if stored.is_remote else 1) as pool:
        list(pool.map(check, (shard for shard in summed if split.paths[shard] in paths)))


def _check_group(
    file: IO[bytes], path: Location, checksums: Checksums, shard: int, number: int
) -> None:
    """The file stands at its first record. Only their headers and their CRCs are read."""
    group, crcs = checksums.entries[shard].group, []

    def refuse(record: int, cause: str) -> DatasetError:
        return framing.damaged(path, number * group + record, cause)

    for _ in itertools.islice(framing.lengths_in(file, refuse), group):
        file.seek(file.tell() - 4)
        crcs.append(file.read(4))
    if not checksums.confirm(shard, number, np.frombuffer(b"".join(crcs), "<u4")):
        raise refuse(0, framing.OTHER_BUILD) if checksums.are_intact(shard) else checksums.refusal()
