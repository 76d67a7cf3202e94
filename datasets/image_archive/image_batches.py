"""Encoded images in batches that can be read on their own, wherever the images are kept."""

import collections
import contextlib
import dataclasses
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import IO, Literal, TypeAlias

import numpy as np

from scitfds.datasets.image_archive import images, members
from scitfds.datasets.image_archive.images import UnusableImage
from scitfds.formats import archives
from scitfds.formats.hdf5 import blocks as hdf5_blocks
from scitfds.formats.hdf5 import files as hdf5

_BATCH_IMAGES = 512
_BATCH_BYTES = 32 << 20
_HDF5_ROWS = 64  # their sizes are unknown until they are read

Kind = Literal["files", "direct", "stream", "rows"]
Content: TypeAlias = bytes | UnusableImage


@dataclasses.dataclass(frozen=True)
class Batch:
    """Some images of one container, packed so that millions fit in memory.

    Attributes:
        kind: "files" in the folder `path`; members of the archive `path`, each read "direct" from
            its place, or by its number in a "stream"; or "rows" of the HDF5 array `key`.
        places: For each image, a `members.Place`, or its number and size.
    """

    kind: Kind
    path: Path
    packed_names: bytes
    places: np.ndarray
    key: str = ""

    @property
    def names(self) -> list[str]:
        return zlib.decompress(self.packed_names).decode("utf-8", "surrogateescape").split("\0")

    def shown(self, name: str) -> str:
        return str(self.path.parent / name.split("/")[-1]) if self.key else f"{self.path}/{name}"

    def take(self, rows: np.ndarray) -> "Batch":
        if len(rows) == len(self.places):
            return self
        names = self.names
        packed = _pack(names[row] for row in rows)
        return dataclasses.replace(self, packed_names=packed, places=self.places[rows])


@dataclasses.dataclass(frozen=True)
class Found:
    """A new batch. What was streamed comes with its contents, to spare a second pass."""

    batch: Batch
    contents: Sequence[Content] | None = None


def _pack(names: Iterable[str]) -> bytes:
    return zlib.compress("\0".join(names).encode("utf-8", "surrogateescape"), 1)


def kind_of_other(name: str) -> str:
    """What a file that is passed over is counted as."""
    parts = name.split("/")
    if archives.is_hidden(parts):
        return next(
            (litter for litter in ("__MACOSX", ".DS_Store") if litter in parts), "hidden files"
        )
    return PurePosixPath(name).suffix.lower()[:12] or "no suffix"


_Entry = tuple[Kind, str, Sequence[int], Content | None]


def _batched(path: Path, entries: Iterable[_Entry]) -> Iterator[Found]:
    def found() -> Found:
        kinds, names, places, contents = zip(*held, strict=True)
        batch = Batch(kinds[0], path, _pack(names), np.array(places, np.int64))
        return Found(batch, contents if kinds[0] == "stream" else None)

    held: list[_Entry] = []
    size = 0
    for entry in entries:
        if held and (entry[0] != held[0][0] or len(held) >= _BATCH_IMAGES or size >= _BATCH_BYTES):
            yield found()
            held, size = [], 0
        held.append(entry)
        size += entry[2][1]
    if held:
        yield found()


def in_folder(root: Path, files: Iterable[tuple[str, int]]) -> Iterator[Found]:
    """`files` are names below `root`, and sizes."""
    return _batched(root, (("files", name, (0, size), None) for name, size in files))


def in_archive(path: Path, passed_over: collections.Counter[str]) -> Iterator[Found]:
    def entries() -> Iterator[_Entry]:
        for number, member in enumerate(members.walk(path)):
            named = images.has_image_suffix(member.name)
            if archives.is_hidden(member.name.split("/")):
                passed_over[kind_of_other(member.name)] += 1
                continue
            with archives.reading(f"{path}/{member.name}"), _member_file(member) as read:
                head = b"" if named else read(images.HEAD_BYTES)
                if not named and not images.starts_like_image(head):
                    passed_over[kind_of_other(member.name)] += 1
                elif member.place:
                    yield "direct", member.name, member.place, None
                else:
                    yield "stream", member.name, (number, member.size), _rest(member, read, head)

    return _batched(path, entries())


@contextlib.contextmanager
def _member_file(member: members.Member) -> Iterator[Callable[[int], bytes]]:
    """A `read` that opens the member only if it is called."""
    with contextlib.ExitStack() as stack:
        opened: list[IO[bytes]] = []

        def read(size: int) -> bytes:
            if member.open and not opened:
                opened.append(stack.enter_context(member.open()))
            return opened[0].read(size) if opened else b""

        yield read


def _rest(member: members.Member, read: Callable[[int], bytes], head: bytes = b"") -> Content:
    if member.open is None:
        return UnusableImage("it is a link (`tar --dereference --hard-dereference` stores files)")
    return _within_limit(member.size, lambda: head + read(member.size))


def _within_limit(size: int, read: Callable[[], bytes]) -> Content:
    try:
        images.check_size(size)
    except UnusableImage as error:
        return error
    return read()


def in_hdf5(path: Path, name: str, key: str, count: int) -> Iterator[Found]:
    for start in range(0, count, _HDF5_ROWS):
        rows = range(start, min(count, start + _HDF5_ROWS))
        places = np.array([(row, 0) for row in rows])
        yield Found(Batch("rows", path, _pack(f"{name}:{row}" for row in rows), places, key))


def row_bytes(row: bytes | np.ndarray | np.void) -> bytes:
    return row if isinstance(row, bytes) else row.tobytes()


def read(batches: Sequence[Batch]) -> Iterator[Content]:
    """The images of some batches of one kind and container, in order."""
    readers = {"files": _read_files, "direct": _read_direct, "rows": _read_rows}
    if batches[0].kind == "stream":
        yield from _read_stream(batches)
    else:
        for batch in batches:
            yield from readers[batch.kind](batch)


def _read_files(batch: Batch) -> Iterator[Content]:
    for name, (_, size) in zip(batch.names, batch.places.tolist(), strict=True):
        try:
            yield _within_limit(size, (batch.path / name).read_bytes)
        except OSError as error:
            yield UnusableImage(f"it cannot be read ({error.strerror})")


def _read_direct(batch: Batch) -> Iterator[Content]:
    with open(batch.path, "rb") as file:
        for name, place in zip(batch.names, batch.places.tolist(), strict=True):
            with archives.reading(batch.shown(name)):
                try:
                    content = _within_limit(place[1], lambda: members.read_at(file, place))  # noqa: B023
                except archives.DAMAGE as error:
                    content = UnusableImage(f"the member is corrupt ({error})")
            yield content


def _read_rows(batch: Batch) -> Iterator[Content]:
    rows = batch.places[:, 0]
    with hdf5.open_file(batch.path) as file:
        block = hdf5_blocks.read(file[batch.key], slice(int(rows[0]), int(rows[-1]) + 1))
    if block.dtype.kind == "S":  # NumPy would strip the zeros that an image may end in
        block = block.view(f"V{block.dtype.itemsize}")
    return (row_bytes(block[row]) for row in rows - rows[0])


def _read_stream(batches: Sequence[Batch]) -> Iterator[Content]:
    path = batches[0].path
    numbered = enumerate(members.walk(path))
    for wanted in (number for batch in batches for number in batch.places[:, 0].tolist()):
        member = next((member for number, member in numbered if number == wanted), None)
        if member is None:
            return
        with archives.reading(f"{path}/{member.name}"), _member_file(member) as read_member:
            content = _rest(member, read_member)
        yield content
