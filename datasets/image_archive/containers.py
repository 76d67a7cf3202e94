"""Encoded images in batches that can be read on their own, wherever the images are kept."""

import collections
import dataclasses
import itertools
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import IO, Literal, TypeAlias

import numpy as np

from scitfds import hdf5
from scitfds.formats import archives

from . import images
from .images import UnusableImage
from .nested_archives import Member, read_at, walk

_BATCH_IMAGES = 512
_BATCH_BYTES = 8 << 20
_HDF5_ROWS = 64  # their sizes are unknown until they are read

Kind = Literal["files", "direct", "stream", "rows"]
Content: TypeAlias = bytes | UnusableImage


@dataclasses.dataclass(frozen=True)
class ImageBatch:
    """Some images of one container, packed so that millions fit in memory.

    Attributes:
        kind: "files" in the folder `path`; members of the archive `path`, each read "direct" from
            its place, or by its number in a "stream"; or "rows" of the HDF5 array `key`.
        places: For each image, its `Place`, or its number and size.
        contents: What was streamed comes with its contents, to spare a second pass.
    """

    kind: Kind
    path: Path
    packed_names: bytes
    places: np.ndarray
    key: str = ""
    contents: Sequence[Content] | None = None

    @property
    def names(self) -> list[str]:
        return zlib.decompress(self.packed_names).decode("utf-8", "surrogateescape").split("\0")

    def shown(self, name: str) -> str:
        return str(self.path.parent / name.split("/")[-1]) if self.key else f"{self.path}/{name}"

    def take(self, rows: np.ndarray) -> "ImageBatch":
        """Some of the images, without their contents."""
        if len(rows) == len(self.places):
            return dataclasses.replace(self, contents=None)
        return gathered([(self, rows)])


def gathered(chosen: Sequence[tuple[ImageBatch, np.ndarray]]) -> ImageBatch:
    """Some rows of each of several batches of one kind and container."""
    names = (map(batch.names.__getitem__, rows.tolist()) for batch, rows in chosen)
    places, like = np.concatenate([batch.places[rows] for batch, rows in chosen]), chosen[0][0]
    return ImageBatch(like.kind, like.path, _pack(itertools.chain(*names)), places, like.key)


def printable(name: str) -> str:
    return name.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


def _pack(names: Iterable[str]) -> bytes:
    return zlib.compress("\0".join(names).encode("utf-8", "surrogateescape"), 1)


def kind_of_other(name: str) -> str:
    """What a file that is passed over is counted as."""
    parts = name.split("/")
    if archives.is_hidden(parts):
        return next((kind for kind in ("__MACOSX", ".DS_Store") if kind in parts), "hidden files")
    return PurePosixPath(name).suffix.lower()[:12] or "no suffix"


_Entry = tuple[Kind, str, Sequence[int], Content | None]


def _batched(path: Path, entries: Iterable[_Entry]) -> Iterator[ImageBatch]:
    def batch() -> ImageBatch:
        kinds, names, places, contents = zip(*held, strict=True)
        streamed = contents if kinds[0] == "stream" else None
        return ImageBatch(kinds[0], path, _pack(names), np.array(places, np.int64), "", streamed)

    held: list[_Entry] = []
    size = 0
    for entry in entries:
        if held and (entry[0] != held[0][0] or len(held) >= _BATCH_IMAGES or size >= _BATCH_BYTES):
            yield batch()
            held, size = [], 0
        held.append(entry)
        size += entry[2][1]
    if held:
        yield batch()


def in_folder(root: Path, files: Iterable[tuple[str, int]]) -> Iterator[ImageBatch]:
    """`files` are names below `root`, and sizes."""
    return _batched(root, (("files", name, (0, size), None) for name, size in files))


def in_archive(path: Path, passed_over: collections.Counter[str]) -> Iterator[ImageBatch]:
    def entry(number: int, member: Member) -> _Entry | None:
        named = images.has_image_suffix(member.name)
        if named and member.place:
            return "direct", member.name, member.place, None
        with archives.reading(f"{path}/{member.name}"), member.open() as file:
            head = file.read(images.HEAD_BYTES)
            if not named and not images.starts_like_image(head):
                return None
            if member.place:
                return "direct", member.name, member.place, None
            return "stream", member.name, (number, member.size), _content(member, file, head)

    def entries() -> Iterator[_Entry]:
        for number, member in enumerate(walk(path)):
            if not archives.is_hidden(member.name.split("/")) and (found := entry(number, member)):
                yield found
            else:
                passed_over[kind_of_other(member.name)] += 1

    return _batched(path, entries())


def _content(member: Member, file: IO[bytes], head: bytes = b"") -> Content:
    if member.is_link:
        return UnusableImage("it is a link (`tar --dereference --hard-dereference` stores files)")
    return images.oversized(member.size) or head + file.read(member.size)


def in_hdf5(path: Path, name: str, key: str, count: int) -> Iterator[ImageBatch]:
    for start in range(0, count, _HDF5_ROWS):
        rows = range(start, min(count, start + _HDF5_ROWS))
        places = np.array([(row, 0) for row in rows])
        yield ImageBatch("rows", path, _pack(f"{name}:{row}" for row in rows), places, key)


def row_bytes(row: bytes | np.ndarray | np.void) -> bytes:
    return row if isinstance(row, bytes) else row.tobytes()


def read(batches: Sequence[ImageBatch]) -> Iterator[Content]:
    """The images of some batches of one kind and container, in order."""
    if batches[0].kind == "stream":
        return _read_stream(batches)
    reader = {"files": _read_files, "direct": _read_direct, "rows": _read_rows}[batches[0].kind]
    return itertools.chain.from_iterable(map(reader, batches))


def _read_files(batch: ImageBatch) -> Iterator[Content]:
    for name, (_, size) in zip(batch.names, batch.places.tolist(), strict=True):
        try:
            yield images.oversized(size) or _whole(f"{batch.path}/{name}", size)
        except OSError as error:
            yield UnusableImage(f"it cannot be read ({error.strerror})")


def _whole(path: str, size: int) -> bytes:
    """In three system calls. Threads trade the GIL at each, which costs more than the reading."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        content = os.read(descriptor, size + 1)
    finally:
        os.close(descriptor)
    return content if len(content) == size else Path(path).read_bytes()


def _read_direct(batch: ImageBatch) -> Iterator[Content]:
    with open(batch.path, "rb") as file:
        for name, place in zip(batch.names, batch.places.tolist(), strict=True):
            with archives.reading(batch.shown(name)):
                try:
                    content = images.oversized(place[1]) or read_at(file, place)
                except archives.DAMAGE as error:
                    content = UnusableImage(f"the member is corrupt ({error})")
            yield content


def _read_rows(batch: ImageBatch) -> Iterator[Content]:
    rows = batch.places[:, 0]
    with hdf5.open_file(batch.path) as file:
        block = hdf5.read(file[batch.key], slice(int(rows[0]), int(rows[-1]) + 1))
    if block.dtype.kind == "S":  # NumPy would strip the zeros that an image may end in
        block = block.view(f"V{block.dtype.itemsize}")
    return (row_bytes(block[row]) for row in rows - rows[0])


def _read_stream(batches: Sequence[ImageBatch]) -> Iterator[Content]:
    path = batches[0].path
    numbered = enumerate(walk(path))
    for wanted in (number for batch in batches for number in batch.places[:, 0].tolist()):
        member = next((member for number, member in numbered if number == wanted), None)
        if member is None:
            return
        with archives.reading(f"{path}/{member.name}"), member.open() as file:
            content = _content(member, file)
        yield content
