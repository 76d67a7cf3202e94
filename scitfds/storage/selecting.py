"""The records of a stored split, and the stores that their bytes come through."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import xxhash

from scitfds.errors import UsageError
from scitfds.storage import shelves
from scitfds.storage.caching import CachedStore
from scitfds.storage.checksums import Checksums, checksums_file, read_checksums
from scitfds.storage.dataset import StoredDataset, check_count, sizes_of
from scitfds.storage.indexing import RecordIndex
from scitfds.storage.manifest import ManifestSplit, Shard
from scitfds.storage.offsets import expect_offsets, read_offsets
from scitfds.storage.proving import HASHED_BYTES, check_unsummed
from scitfds.storage.records import Selection, Stretch
from scitfds.storage.remote import Location, RemotePath
from scitfds.storage.remote_store import RemoteStore
from scitfds.storage.shelves import PIECE_BYTES, CacheFolder
from scitfds.storage.slices import SplitSpec
from scitfds.storage.stores import ByteStore, Identity, LocalStore
from scitfds.storage.tfrecord.framing import FRAME_BYTES, record_lengths

# A larger record is worth a request of its own.
_MOST_HELD_RECORD_BYTES = 1 << 20


def select(
    stored: StoredDataset, split: SplitSpec, cache: CacheFolder | None = None, memory: int = 0
) -> Selection:
    """The records of a split or slice, in file order, with every shard's size checked.

    Small remote ones that `cache` has no room for are kept in memory, if they fit in `memory`.
    """
    if stored.is_remote and not isinstance(stored.location, RemotePath):
        raise UsageError(f"Only scitfds.load with engine='graph' can read {stored.folder}.")
    pieces = stored.pieces(split)
    touched = {piece.path for piece in pieces}
    homes: dict[str, tuple[RecordIndex, int]] = {}
    for name in dict.fromkeys(name for name, _ in stored.ranges(split)):
        index = _index(stored, name, touched)
        firsts = zip(index.store.paths, index.firsts.tolist(), strict=False)
        homes |= {path: (index, first) for path, first in firsts}
    stretches: list[Stretch] = []
    for piece in pieces:
        index, first = homes[piece.path]
        start, stop = first + piece.skip, first + piece.skip + piece.take
        if stretches and (stretches[-1].index, stretches[-1].stop) == (index, start):
            start = stretches.pop().start
        stretches.append(Stretch(index, start, stop))
    selection = Selection(stretches)
    indexes = dict.fromkeys(stretch.index for stretch in stretches)
    if cache:
        for index in indexes:
            index.store = _on_disk(stored, index, touched, cache)
    size = (selection.record_bytes + 1) * len(selection) + 2 * PIECE_BYTES * len(stretches)
    size = min(size, sum(sum(_sizes(index, touched)) for index in indexes))
    if (
        selection.costs_requests
        and size <= memory
        and selection.record_bytes < _MOST_HELD_RECORD_BYTES
    ):
        selection.held_bytes = size
        for index in indexes:
            sizes = _sizes(index, touched)
            index.store = CachedStore(index.store, sizes, shelves.in_memory(sizes))
    return selection


def _index(stored: StoredDataset, name: str, touched: set[str]) -> RecordIndex:
    counts = dict(zip(stored.splits[name].paths, stored.splits[name].shard_lengths, strict=True))
    own = touched.intersection(counts)
    if stored.manifest is None:
        if stored.is_remote:
            stored.check_sizes(own)
        return _tied(_scanned_index(stored, counts, own), _unlisted_checksums(stored, name), counts)
    split = stored.manifest.splits[name]
    expect_offsets(stored.location, split)
    if stored.is_remote:
        with ThreadPoolExecutor(1) as pool:  # a server answers all three in one round trip
            sized = pool.submit(stored.check_sizes, own)
            checksums = read_checksums(stored.location, split)
            sized.result()
    else:
        stored.check_sizes(own)
        checksums = read_checksums(stored.location, split)
    check_unsummed(stored, name, own, checksums)
    if (offsets := read_offsets(stored.location, split)) is None:
        index = _scanned_index(stored, counts, own)
    else:
        index = RecordIndex(store_of(stored, list(counts)), list(counts.values()), offsets)
    return _tied(index, checksums, counts)


def _unlisted_checksums(stored: StoredDataset, name: str) -> Checksums | None:
    """They show that the shards are of one build even while an upload lacks its manifest."""
    if not (stored.location / (file := checksums_file(name))).exists():
        return None
    split = stored.splits[name]
    each = zip(
        split.paths, split.shard_lengths, sizes_of([*map(stored.file, split.paths)]), strict=True
    )
    shards = [Shard(*one, xxh128="") for one in each]
    return read_checksums(stored.location, ManifestSplit(shards, split.num_bytes, checksums=file))


def _tied(index: RecordIndex, checksums: Checksums | None, paths: Iterable[str]) -> RecordIndex:
    if checksums:
        numbers = {path: number for number, path in enumerate(paths)}
        index.tie(checksums, [numbers[path] for path in index.store.paths])
    return index


def _sizes(index: RecordIndex, touched: set[str]) -> list[int]:
    """0 for a shard that is not read."""
    pairs = zip(index.store.paths, np.diff(index.bases).tolist(), strict=True)
    return [size if path in touched else 0 for path, size in pairs]


def _on_disk(
    stored: StoredDataset, index: RecordIndex, touched: set[str], cache: CacheFolder
) -> CachedStore:
    store, sizes = index.store, _sizes(index, touched)
    hashes = stored.shard_hashes
    keys = [
        copy_key(hashes.get(path, path), store.identity(file) if size else None)
        for file, (path, size) in enumerate(zip(store.paths, sizes, strict=True))
    ]
    cached = CachedStore(store, sizes, cache.reserve(keys, sizes))
    # No read would notice a copy of another build here, so one that may be is checked now.
    untied = [file for file, size in enumerate(sizes) if size and not index.is_tied(file)]
    are_small = bool(hashes) and sum(sizes[file] for file in untied) <= HASHED_BYTES
    for file in untied:
        if not store.identity(file).version or (are_small and cached.is_whole(file)):
            cached.keep_only_if(file, hashes.get(store.paths[file]))
    return cached


def copy_key(digest: str, identity: Identity | None) -> str:
    """A copy is named by its file's hash, which versions share, and by the file's identity."""
    return xxhash.xxh3_128_hexdigest(f"{digest} {identity}".encode(errors="backslashreplace"))


def store_of(stored: StoredDataset, paths: Sequence[str]) -> ByteStore:
    remote = [
        f for f in map(stored.file, paths if stored.is_remote else ()) if isinstance(f, RemotePath)
    ]
    return RemoteStore(remote) if remote else LocalStore(paths)


def _scanned_index(stored: StoredDataset, counts: dict[str, int], touched: set[str]) -> RecordIndex:
    paths = [path for path in counts if path in touched]
    if stored.is_remote:
        index = RecordIndex.scanned(paths, lambda path: _ends(stored.file(path)))
        index.store = store_of(stored, paths)
    else:
        index = RecordIndex.scanned(paths)
    for path, found in zip(paths, np.diff(index.firsts).tolist(), strict=True):
        check_count(path, found, counts[path], "records")
    return index


def _ends(shard: Location) -> np.ndarray:
    return np.cumsum(np.fromiter(record_lengths(shard), np.int64) + FRAME_BYTES)
