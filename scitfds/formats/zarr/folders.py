"""The files of a store, on disk or in a zip. A member's path is its name below that of the zip."""

import collections
import dataclasses
import functools
import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

import zarr
from zarr.core.sync import sync

from scitfds.errors import SourceError
from scitfds.formats import archives
from scitfds.formats.stamps import Stamp, changed, stamp_of
from scitfds.formats.zarr.documents import DOCUMENTS, document_in, store_in_zip


class Entry(NamedTuple):
    size: int
    mtime_ns: int


@dataclasses.dataclass(frozen=True)
class Folders:
    """On disk."""

    def document_in(self, folder: Path) -> Path | None:
        return document_in(folder)

    def has(self, file: Path) -> bool:
        return file.exists()

    def stamp(self, file: Path) -> Stamp:
        return stamp_of(file)

    def entry(self, file: str | int) -> Entry:
        stat = os.stat(file)
        return Entry(stat.st_size, stat.st_mtime_ns)

    def entry_of(self, opened: IO[bytes], file: str) -> Entry:
        return self.entry(opened.fileno())

    def open(self, file: str | Path) -> IO[bytes]:
        return open(file, "rb", buffering=0)

    def subfolders(self, folder: Path) -> list[str]:
        """With broken links."""
        return sorted(one.name for one in folder.iterdir() if one.is_dir() or not one.exists())

    def walk(self, folder: Path) -> Iterator[tuple[str, list[str], list[str]]]:
        return os.walk(folder, followlinks=True)

    def is_nested(self, folder: Path) -> bool:
        """Whether an array's chunks lie in subfolders."""
        with os.scandir(folder) as entries:
            first = next((entry for entry in entries if entry.name[0].isdigit()), None)
            return first is not None and first.is_dir()

    def for_library(self, folder: Path) -> zarr.storage.StorePath:
        return zarr.storage.StorePath(zarr.storage.LocalStore(folder, read_only=True))


class _Index:
    def __init__(self, path: Path) -> None:
        self.archive = archives.open_zip(path)
        self.store = sync(zarr.storage.ZipStore.open(path, mode="r"))
        self.root = store_in_zip(self.archive)
        # Of a name that was written twice, the last counts.
        self.members = {
            f"{path}/{one.filename.removeprefix(self.root)}": one
            for one in self.archive.infolist()
            if one.filename.startswith(self.root) and not one.is_dir()
            if "__MACOSX" not in one.filename and not {"", ".."} & {*one.filename.split("/")}
        }
        self.files = collections.defaultdict[str, list[str]](list)
        self.subfolders = collections.defaultdict[str, set[str]](set)
        for folder, name in map(os.path.split, self.members):
            self.files[folder].append(name)
        for folder in self.files:
            while folder != str(path):
                folder, name = os.path.split(folder)
                self.subfolders[folder].add(name)


@functools.lru_cache(maxsize=16)
def _index(stamp: Stamp) -> _Index:
    return _Index(stamp.path)


@functools.lru_cache(maxsize=2)  # a shard is asked for once for each of its chunks
def _content(stamp: Stamp, file: str) -> bytes:
    index = _index(stamp)
    if file not in index.members:
        raise FileNotFoundError(file)
    try:
        with archives.reading(file):
            return index.archive.read(index.members[file])
    except SourceError as error:
        if stamp_of(stamp.path).size != stamp.size:
            raise changed(stamp.path) from error
        raise


os.register_at_fork(after_in_child=_index.cache_clear)  # they would share a place in the file


@dataclasses.dataclass(frozen=True)
class ZippedFolders(Folders):
    archive: Stamp

    def document_in(self, folder: Path) -> Path | None:
        return next((folder / name for name in DOCUMENTS if self.has(folder / name)), None)

    def has(self, file: Path) -> bool:
        return str(file) in _index(self.archive).members

    def stamp(self, file: Path) -> Stamp:
        return self.archive

    def entry(self, file: str | int) -> Entry:
        if (member := _index(self.archive).members.get(str(file))) is None:
            raise FileNotFoundError(file)
        return Entry(member.file_size, member.CRC)

    def entry_of(self, opened: IO[bytes], file: str) -> Entry:
        return self.entry(file)

    def open(self, file: str | Path) -> IO[bytes]:
        return io.BytesIO(_content(self.archive, str(file)))

    def subfolders(self, folder: Path) -> list[str]:
        return sorted(_index(self.archive).subfolders.get(str(folder), ()))

    def walk(self, folder: Path) -> Iterator[tuple[str, list[str], list[str]]]:
        below = self.subfolders(folder)
        yield str(folder), below, _index(self.archive).files.get(str(folder), [])
        for name in below:
            yield from self.walk(folder / name)

    def is_nested(self, folder: Path) -> bool:
        return any(name[0].isdigit() for name in self.subfolders(folder))

    def for_library(self, folder: Path) -> zarr.storage.StorePath:
        index, inside = _index(self.archive), folder.relative_to(self.archive.path)
        return zarr.storage.StorePath(index.store, index.root + "/".join(inside.parts))
