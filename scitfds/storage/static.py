"""Fields that all examples share, each in one NumPy file beside the shards. See docs/format.md."""

import io
from typing import NamedTuple

import numpy as np

from scitfds.errors import UsageError
from scitfds.storage.blocks import Blocks
from scitfds.storage.caching import CachedStore
from scitfds.storage.checksums import STATIC_CHECKSUMS, read_checksums
from scitfds.storage.dataset import StoredDataset, check_count, sizes_of
from scitfds.storage.manifest import FILENAME, ManifestSplit, StaticField
from scitfds.storage.schema import Feature
from scitfds.storage.selecting import copy_key, store_of
from scitfds.storage.shelves import CacheFolder
from scitfds.storage.stores import ByteStore


class StoredArray(NamedTuple):
    """The values of a static field, in C order, in file 0 of `store`."""

    store: ByteStore
    start: int  # of the values
    size: int  # of the file
    blocks: Blocks
    digest: str


def open_static(stored: StoredDataset, feature: Feature, cache: CacheFolder | None) -> StoredArray:
    """Refuses a file that is missing, cut, or not the array that the manifest describes."""
    fields = stored.manifest.static if stored.manifest else []
    place = [field.name for field in fields].index(feature.name)
    field, files = fields[place], [one.as_shard() for one in fields]
    path = f"{stored.folder}/{field.file}"
    store = store_of(stored, [path])
    if stored.is_remote and store.is_local:
        raise UsageError(f"Static fields cannot be read from {stored.folder}. Copy it to a disk.")
    check_count(path, sizes_of([stored.file(path)])[0], field.size, "bytes")
    checksums = read_checksums(stored.location, ManifestSplit(files, 0, checksums=STATIC_CHECKSUMS))
    if checksums is None:
        raise stored.mixed(STATIC_CHECKSUMS, "the manifest lists it, and it is missing")
    if cache:
        shelf = cache.reserve([copy_key(field.xxh128, store.identity(0))], [field.size])
        store = CachedStore(store, [field.size], shelf)
    start = field.size - feature.nbytes
    if not any(_is_header(one, start, field) for one in (store, store.inner) if one):
        raise stored.mixed(field.file, f"it is not the array that {FILENAME} describes")
    return StoredArray(store, start, field.size, Blocks(checksums, [place]), field.xxh128)


def _is_header(store: ByteStore, size: int, field: StaticField) -> bool:
    header = io.BytesIO(store.read(0, 0, size) if 0 < size < 1 << 16 else b"")
    try:
        np.lib.format.read_magic(header)
        found = np.lib.format.read_array_header_1_0(header)
    except Exception:  # NumPy evaluates the text, and lets its parser's errors through
        return False
    return found == (tuple(field.shape), False, np.dtype(field.dtype))
