"""A file or folder at a URL, with as much of `pathlib.Path` as reading a dataset takes."""

from __future__ import annotations

import contextlib
import dataclasses
import io
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

from scitfds.storage.object_client import Client, Forbidden, RemoteError, Stat

_BUFFER_BYTES = 4 << 20


@dataclasses.dataclass(frozen=True, repr=False)
class RemotePath:
    """As text it is its URL, less anything secret."""

    client: Client
    key: str = ""

    def __truediv__(self, name: str) -> RemotePath:
        return RemotePath(self.client, f"{self.key}/{name}".strip("/"))

    def __fspath__(self) -> str:
        return f"{self.client.public}/{self.key}".rstrip("/")

    __str__ = __fspath__

    def __repr__(self) -> str:
        return repr(str(self))

    @property
    def name(self) -> str:
        return str(self).rpartition("/")[2]

    def stat(self) -> Stat:
        return self.client.stat(self.key)

    def exists(self) -> bool:
        with self.unless_absent():
            return bool(self.stat())
        return False

    is_file = exists

    @contextlib.contextmanager
    def unless_absent(self) -> Iterator[None]:
        """Leaves the block if the file is not there, which some servers say with a 403."""
        try:
            yield
        except FileNotFoundError:
            pass
        except Forbidden:
            if not self.client.forbids_the_absent(self.key):
                raise

    def read_bytes(self) -> bytes:
        return bytes(self.client.whole(self.key))

    def read_range(self, start: int, stop: int) -> memoryview:
        return self.client.get(self.key, (start, stop))

    def open(self) -> io.BufferedReader:
        return io.BufferedReader(_Reader(self), _BUFFER_BYTES)

    def subfolders(self) -> list[RemotePath]:
        """None on a web server, or in a bucket that may not be listed."""
        with contextlib.suppress(RemoteError, FileNotFoundError):
            if self.client.can_list:
                return [self / name for name in sorted(self.client.folders(self.key))]
        return []


Location: TypeAlias = Path | RemotePath


def ask_early(folder: Location, *names: str) -> None:
    if isinstance(folder, RemotePath):
        for name in names:
            folder.client.ask_early((folder / name).key)


def read_if_there(path: Location) -> bytes | None:
    if isinstance(path, RemotePath):  # in one request
        with path.unless_absent():
            return path.read_bytes()
        return None
    return path.read_bytes() if path.exists() else None


class _Reader(io.RawIOBase):
    def __init__(self, path: RemotePath) -> None:
        self._path, self._size, self._at = path, path.stat().st_size, 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        count = max(0, min(len(buffer), _BUFFER_BYTES, self._size - self._at))
        if count:
            buffer[:count] = self._path.read_range(self._at, self._at + count)
        self._at += count
        return count
