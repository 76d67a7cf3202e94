"""Walking through zips and tars in place, nested ones too. Nothing is unpacked to disk."""

import dataclasses
import functools
import io
import re
import struct
import tarfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple, cast

from scitfds.errors import SourceError
from scitfds.formats import archives
from scitfds.support.console import format_bytes

MAX_DEPTH = 3
MAX_INNER_ZIP_BYTES = 1 << 30  # a zip can only be read whole, so one in an archive goes to memory

_SUFFIX = re.compile(r"\.(zip|tar|tgz|tbz2?|txz|tar\.(gz|bz2|xz))$", re.IGNORECASE)
_ZIP_HEADER = struct.Struct("<26xHH")
_ZIP_ENTRY_MARK = b"PK\x01\x02"
_ZIP_ENCRYPTED, _ZIP_UTF8 = 0x1, 0x800
_PIECE_BYTES = 1 << 20
_UNPACK = "Unpack the outer archive, and point at the folder."
_RAW = -1


class Place(NamedTuple):
    """Where a member lies in the outermost file, so that it can be read alone."""

    offset: int
    size: int
    method: int = _RAW  # the rest is for members of a zip
    packed_size: int = 0
    crc: int = 0


@dataclasses.dataclass(frozen=True)
class Member:
    """A file in an archive. `open` works only until the walk moves on."""

    name: str  # through any inner archives, as in "n01.tar/n01_7.JPEG"
    size: int
    open: Callable[[], IO[bytes]] = io.BytesIO
    place: Place | None = None  # None where only a stream reaches it
    is_link: bool = False


def is_archive(name: str) -> bool:
    return bool(_SUFFIX.search(name))


def archive_stem(name: str) -> str:
    return _SUFFIX.sub("", name)


def walk(path: Path) -> Iterator[Member]:
    """Every file in the archive, in stored order."""
    with archives.reading(path), open(path, "rb") as file:
        if path.suffix.lower() == ".zip":
            with archives.open_zip(path) as archive:
                yield from _descend(path, "", _zip_members(archive, direct=True), 1)
        else:
            yield from _descend(path, "", _tar_members(file, 0), 1)


def read_at(file: IO[bytes], place: Sequence[int]) -> bytes:
    offset, size, method, packed_size, crc = place
    file.seek(offset)
    if method == _RAW:
        if len(data := file.read(size)) < size:
            raise EOFError("the member is incomplete")
        return data
    # `ZipFile` would parse the whole directory again, for every part of the build.
    file.seek(sum(_ZIP_HEADER.unpack(file.read(_ZIP_HEADER.size))), io.SEEK_CUR)
    info = zipfile.ZipInfo("the member")
    info.file_size, info.compress_type, info.compress_size = size, method, packed_size
    info.CRC = crc
    with zipfile.ZipExtFile(file, "r", info) as member:
        return member.read(size + 1)


def _descend(path: Path, prefix: str, members: Iterator[Member], depth: int) -> Iterator[Member]:
    for member in members:
        steps = member.name.partition("\0")[0].split("/")
        name = prefix + "/".join(step for step in steps if step not in ("", "."))
        if not is_archive(name) or archives.is_hidden(name.split("/")):
            yield dataclasses.replace(member, name=name)
            continue
        shown = f"{path}/{name}"
        if depth >= MAX_DEPTH:
            raise SourceError(shown, f"archives are nested deeper than {MAX_DEPTH}", _UNPACK)
        if member.is_link:
            raise SourceError(shown, "it is a link, not an archive", _UNPACK)
        with archives.reading(shown), member.open() as file:
            yield from _descend(path, f"{name}/", _inner_members(member, file, shown), depth + 1)


def _inner_members(member: Member, file: IO[bytes], shown: str) -> Iterator[Member]:
    if not member.name.lower().endswith(".zip"):
        place = member.place
        return _tar_members(file, place.offset if place and place.method == _RAW else None)
    if member.size > MAX_INNER_ZIP_BYTES:
        cause = f"a zip in an archive may take up to {format_bytes(MAX_INNER_ZIP_BYTES)}"
        raise SourceError(shown, cause, _UNPACK)
    return _zip_members(zipfile.ZipFile(io.BytesIO(file.read(member.size))), direct=False)


def _zip_members(archive: zipfile.ZipFile, direct: bool) -> Iterator[Member]:
    for info in archive.infolist():
        if _ZIP_ENTRY_MARK in info.comment or _ZIP_ENTRY_MARK.decode() in info.orig_filename:
            raise zipfile.BadZipFile("an entry of its directory runs over the next ones")
        name = _zip_name(info)
        if name.endswith("/"):
            continue
        if info.flag_bits & _ZIP_ENCRYPTED:
            raise RuntimeError("encrypted")
        sizes = info.file_size, info.compress_type, info.compress_size
        place = Place(info.header_offset, *sizes, info.CRC) if direct else None
        yield Member(name, info.file_size, functools.partial(archive.open, info), place)


def _zip_name(info: zipfile.ZipInfo) -> str:
    name = info.filename.replace("\\", "/")
    if info.flag_bits & _ZIP_UTF8:
        return name
    try:  # many tools write UTF-8 and do not say so
        return name.encode("cp437").decode()
    except UnicodeError:
        return name


class _StrictHeader(tarfile.TarInfo):
    """`tarfile` takes a cut or damaged header for the end of the archive."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> "_StrictHeader":
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise tarfile.ReadError(f"{error} at byte {archive.offset}") from error


def _tar_members(file: IO[bytes], start: int | None) -> Iterator[Member]:
    """`start` is where the tar lies in the outermost file, if it lies there as it is."""
    stream = archives.decompressed(cast(io.BufferedReader, file))  # members can `peek` too
    start = start if stream is file else None
    # This only ever seeks forward, which a decompressor can do.
    with tarfile.TarFile(fileobj=stream, tarinfo=_StrictHeader, encoding="utf-8") as archive:
        while (info := archive.next()) is not None:
            archive.members.clear()  # type: ignore[attr-defined]
            if info.isreg():
                direct = start is not None and not info.issparse()
                place = Place((start or 0) + info.offset_data, info.size) if direct else None
                opener = functools.partial(archive.fileobject, archive, info)
                yield Member(info.name, info.size, opener, place)
            elif not info.isdir():
                yield Member(info.name, 0, is_link=True)
    # Reading to the end checks a compressor's CRC, and finds tars joined with `cat`.
    while piece := stream.read(_PIECE_BYTES):
        if piece.strip(b"\0"):
            raise tarfile.ReadError("there is data after its end mark")
