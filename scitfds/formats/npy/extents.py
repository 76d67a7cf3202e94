"""Any bytes of a file or of a zip member. `zipfile` reads all that precedes them, each time."""

import collections
import dataclasses
import functools
import os
import threading
import zlib
from collections.abc import Hashable
from pathlib import Path

import numpy as np
from isal.isal_zlib import crc32

from scitfds.errors import SourceError
from scitfds.formats.contents import REPLACE_IT

_INPUT_BYTES = 32 << 10
_PIECE_BYTES = 1 << 20
# One thread passes over bytes that the others are about to ask for.
_SKIP_BYTES = 8 << 20


@dataclasses.dataclass(frozen=True)
class Extent:
    """A whole file, or a member of a zip."""

    name: str
    start: int
    size: int
    stored_size: int
    crc: int | None = None
    deflated: bool = False


@dataclasses.dataclass
class _Cursor:
    """A place in a deflated member, from which inflating can go on."""

    member: Hashable
    inflater: "zlib._Decompress"
    position: int = 0
    consumed: int = 0  # of the stored bytes
    crc: int = 0

    def copy(self) -> "_Cursor":
        return dataclasses.replace(self, inflater=self.inflater.copy())


# Where the latest reads of this process ended. Each part of a build opens the file anew, and
# goes on from one of these. One takes under 80 KiB.
_cursors: collections.deque[_Cursor] = collections.deque(maxlen=1024)


@functools.lru_cache(maxsize=1024)
def _turns(member: Hashable) -> threading.Lock:
    """Waiting for another thread's cursor is no slower than inflating the same bytes beside it."""
    return threading.Lock()


os.register_at_fork(after_in_child=_turns.cache_clear)


class _Latest(threading.local):
    source: Hashable = None
    content, start = np.empty(0, np.uint8), 0


_latest = _Latest()


class ExtentReader:
    def __init__(self, path: Path, descriptor: int) -> None:
        self.path, self._descriptor = path, descriptor
        stat = os.fstat(descriptor)
        self._version = stat.st_dev, stat.st_ino, stat.st_ctime_ns

    def read_into(self, out: memoryview, extent: Extent, offset: int) -> None:
        """The read that takes a member's last byte checks the CRC of all of it."""
        try:
            if extent.deflated:
                self._inflate_into(out, extent, offset)
            else:
                self._copy_into(out, extent.start + offset)
                if extent.crc is not None and offset + len(out) == extent.size:
                    _check_crc(crc32(out, self._crc_before(extent, offset)), extent)
        except (EOFError, zlib.error) as error:
            what = f"'{extent.name}'" if extent.name else "it"
            raise SourceError(self.path, f"{what} is damaged ({error})", REPLACE_IT) from error

    def around(self, extent: Extent, start: int, stop: int, margin: int) -> tuple[np.ndarray, int]:
        """Some bytes that include these, and where they start. A thread keeps its latest."""
        source, kept = (self._version, extent.start), _latest
        if not (
            kept.source == source and kept.start <= start <= stop <= kept.start + len(kept.content)
        ):
            start, stop = max(0, start - margin), min(extent.size, stop + margin)
            self.read_into((content := np.empty(stop - start, np.uint8)).data, extent, start)
            kept.source, kept.content, kept.start = source, content, start
        return kept.content, kept.start

    def _copy_into(self, out: memoryview, offset: int) -> None:
        while out:
            if not (count := os.preadv(self._descriptor, [out], offset)):
                raise EOFError("it ends early")
            out, offset = out[count:], offset + count

    def _crc_before(self, extent: Extent, stop: int) -> int:
        crc, piece = 0, memoryview(bytearray(min(stop, _PIECE_BYTES)))
        for offset in range(0, stop, _PIECE_BYTES):
            self._copy_into(some := piece[: stop - offset], extent.start + offset)
            crc = crc32(some, crc)
        return crc

    def _inflate_into(self, out: memoryview, extent: Extent, offset: int) -> None:
        member = self._version, extent.start, extent.crc
        with _turns(member):
            behind = [c for c in _cursors.copy() if c.position <= offset and c.member == member]
            first = _Cursor(member, zlib.decompressobj(-zlib.MAX_WBITS))
            cursor = max(behind, key=lambda cursor: cursor.position, default=first).copy()
            kept = cursor.position
            while cursor.position < offset:
                self._inflate(cursor, extent, offset - cursor.position)
                if cursor.position >= kept + _SKIP_BYTES:
                    _cursors.append(cursor.copy())
                    kept = cursor.position
            while out:
                piece = self._inflate(cursor, extent, len(out))
                out[: len(piece)], out = piece, out[len(piece) :]
            if cursor.position < extent.size:
                _cursors.append(cursor)
            else:
                _check_crc(cursor.crc, extent)

    def _inflate(self, cursor: _Cursor, extent: Extent, most: int) -> bytes:
        count = min(_INPUT_BYTES, extent.stored_size - cursor.consumed)
        stored = os.pread(self._descriptor, count, extent.start + cursor.consumed)
        piece = cursor.inflater.decompress(stored, min(most, _PIECE_BYTES))
        if not piece and (cursor.inflater.eof or not stored):
            raise EOFError("it ends early")
        cursor.consumed += len(stored) - len(cursor.inflater.unconsumed_tail)
        cursor.position += len(piece)
        cursor.crc = crc32(piece, cursor.crc)
        return piece


def _check_crc(crc: int, extent: Extent) -> None:
    if crc != extent.crc:
        raise zlib.error("its CRC is wrong")
