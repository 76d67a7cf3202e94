"""The sums of shards' blocks. They are fetched for each read, so they take no memory."""

from collections.abc import Sequence

import numpy as np

from scitfds.storage.checksums import BLOCK_SUM_BYTES, Checksums
from scitfds.storage.remote import RemotePath
from scitfds.storage.remote_store import RemoteStore
from scitfds.storage.stores import ByteStore, LocalStore, Ranges

# Reading so many sums that are not wanted costs less than another read.
_GAP_BYTES = 4 << 10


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

    def crcs_around(self, ranges: Ranges) -> np.ndarray:
        """The CRC of each range's file up to its start, and up to its end. It is whole blocks."""
        block = self.sizes[ranges.files]
        lows = self._places[ranges.files] + ranges.offsets // block * BLOCK_SUM_BYTES
        highs = lows - -ranges.sizes // block * BLOCK_SUM_BYTES
        gaps = lows[1:] - highs[:-1]
        is_first = np.append(True, (gaps < 0) | (gaps > _GAP_BYTES) | (gaps % BLOCK_SUM_BYTES != 0))
        starts = lows[is_first]
        sizes = highs[np.roll(is_first, -1)] + BLOCK_SUM_BYTES - starts
        places, faults = sizes.cumsum() - sizes, np.zeros_like(sizes)
        sums = np.empty(sizes.sum(), np.uint8)
        self._store.fill(Ranges(np.zeros_like(sizes), starts, sizes, places), sums, faults)
        if faults.any():
            raise self._refusal()
        shifts = (places - starts)[is_first.cumsum() - 1]
        found = sums.view("<u4")[(np.array([lows, highs]) + shifts) // BLOCK_SUM_BYTES]
        return found ^ self._salts[ranges.files]
