"""The sums of shards' blocks. They are fetched for each read, so they take no memory."""

from collections.abc import Sequence

import numpy as np

from scitfds.storage.checksums import BLOCK_SUM_BYTES, Checksums
from scitfds.storage.remote import RemotePath
from scitfds.storage.remote_store import RemoteStore
from scitfds.storage.stores import ByteStore, LocalStore, Ranges


class Blocks:
    """
    Attributes:
        sizes: The bytes in a block of each file, or 0 where only whole records can be checked.
    """

    def __init__(self, checksums: Checksums, shards: Sequence[int]) -> None:
        """`shards` has the number of each file in `checksums`."""
        self._refusal, path = checksums.refusal, checksums.path
        entries = [checksums.entries[shard] for shard in shards]
        self.sizes = np.array([entry.block for entry in entries], np.int64)
        self._salts = np.array([entry.salt for entry in entries], np.int64)
        self._places = checksums.places[list(shards), 1]
        self._store: ByteStore = (
            RemoteStore([path]) if isinstance(path, RemotePath) else LocalStore([str(path)])
        )

    def crcs_around(self, ranges: Ranges) -> tuple[np.ndarray, np.ndarray]:
        """The CRC of each range's file up to its start, and up to its end. It is whole blocks."""
        block = self.sizes[ranges.files]
        counts = -(-ranges.sizes // block) + 1
        offsets = self._places[ranges.files] + ranges.offsets // block * BLOCK_SUM_BYTES
        firsts = counts.cumsum() - counts
        sums, faults = np.empty(counts.sum(), "<u4"), np.zeros_like(counts)
        wanted = np.zeros_like(counts), offsets, counts * BLOCK_SUM_BYTES, firsts * BLOCK_SUM_BYTES
        self._store.fill(Ranges(*wanted), sums.view(np.uint8), faults)
        if faults.any():
            raise self._refusal()
        salts = self._salts[ranges.files]
        return sums[firsts] ^ salts, sums[firsts + counts - 1] ^ salts
