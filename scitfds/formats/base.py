"""What a format must answer: is this file yours, and what does it hold."""

import argparse
import dataclasses
import enum
import functools
import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Generic, Protocol, TypeVar, runtime_checkable

from scitfds.errors import UsageError
from scitfds.formats.contents import Contents
from scitfds.formats.tables import Table
from scitfds.support.types import Json

T = TypeVar("T", covariant=True)
_TELLING_BYTES, _ZIPPED_BYTES = 512, 4096
_GZIP = b"\x1f\x8b"


class Claim(enum.IntEnum):
    """The strongest claim to a file wins. Among equals, the format that is registered first.

    In a folder, weak claims are settled by the bytes of each format's files.
    """

    NONE = 0
    WEAK = 1  # as CSV's to any text
    STRONG = 2

    @classmethod
    def of(cls, *, strong: bool = False, weak: bool = False) -> "Claim":
        return cls.STRONG if strong else cls.WEAK if weak else cls.NONE


@dataclasses.dataclass(frozen=True)
class FormatOptions(Generic[T]):
    """The options that only one format has."""

    key: str  # their keyword in `scitfds.convert`, and their key in a plan file and a manifest
    create: Callable[..., T]  # a dataclass that checks them, with a default for each
    add_flags: Callable[[argparse.ArgumentParser], None]
    from_flags: Callable[[argparse.Namespace], T]

    def parse(self, given: Mapping[str, Json]) -> T:
        known = vars(self.create())
        if unknown := sorted(given.keys() - known.keys()):
            choices = ", ".join(known)
            raise UsageError(
                f"There is no {self.key} option '{unknown[0]}'. Choose from {choices}."
            )
        return self.create(**given)

    def gathered(self, options: Mapping[str, object]) -> dict[str, object]:
        """With those of these options that are spelled as flags moved into the dict under `key`."""
        defaults, rest, own = vars(self.create()), {**options}, dict[str, object]()
        for name, default in defaults.items():
            if name in rest:
                own[name] = rest.pop(name)
            if isinstance(default, bool | None) and isinstance(rest.get(f"no_{name}"), bool):
                own |= {name: False} if rest.pop(f"no_{name}") else {}
        if own and isinstance(given := rest.get(self.key, {}), Mapping):
            rest[self.key] = {**given, **own}
        return rest

    def given_in(self, args: argparse.Namespace) -> dict[str, Json]:
        return self._changed(self.from_flags(args))

    def as_flags(self, given: Mapping[str, Json]) -> list[str]:
        words = []
        for name, value in self._changed(self.parse(given)).items():
            if isinstance(value, bool):
                words.append(f"--{name}" if value else f"--no_{name}")
            elif isinstance(value, Mapping):
                words += [f"--{name}={key}={one}" for key, one in value.items()]
            else:
                several = value if isinstance(value, list | tuple) else [value]
                words += [f"--{name}={one}" for one in several]
        return words

    def _changed(self, options: object) -> dict[str, Json]:
        defaults = vars(self.create())
        return {name: value for name, value in vars(options).items() if value != defaults[name]}


class Format(Protocol):
    """A kind of source file. It holds no state, and travels to cluster workers."""

    @property
    def name(self) -> str: ...

    @property
    def options(self) -> FormatOptions[object] | None: ...

    def claim(self, path: Path) -> Claim:
        """Whether a readable source is of this format. It may refuse a look-alike by name."""

    def claim_in_folder(self, path: Path) -> Claim:
        """Whether to take a file unasked. Take a damaged one too, so that it gets refused."""

    def describe(self, paths: Sequence[Path], options: Mapping[str, Json]) -> list[Contents]:
        """What each file holds, from its headers."""


@runtime_checkable
class FolderFormat(Protocol):
    """A format whose library reads a folder of files as one dataset."""

    def ignores(self, path: Path) -> bool:
        """Whether the library passes over a file, by its path within the folder."""

    def describe_below(self, root: Path, paths: Sequence[Path]) -> list[Contents]:
        """`describe`, for sources in the folder `root`."""


@runtime_checkable
class LocatingFormat(Protocol):
    """A format whose library is slow to open a file again."""

    def locate(self, paths: Sequence[Path]) -> list[Contents]:
        """`describe`, with the `layouts` of all but the arrays that have very many chunks."""


def one_table_each(
    paths: Sequence[Path], open_all: Callable[[], Sequence[Table]]
) -> list[Contents]:
    """For files that are each a table, whose common schema may take a pass over all of them."""
    tables = functools.cache(open_all)

    def table(place: int) -> Table:
        return tables()[place]

    return [Contents(path, table=functools.partial(table, n)) for n, path in enumerate(paths)]


def suffix(path: Path) -> str:
    """In lower case, and without `.gz`."""
    stem, dot, ending = path.name.lower().removesuffix(".gz").lstrip(".").rpartition(".")
    return dot + ending if stem else ""


def is_gzipped(path: Path) -> bool:
    return first_bytes(path).startswith(_GZIP)


def first_bytes(path: Path, unzipped: bool = False) -> bytes:
    """Enough to tell its format by. `unzipped`: of what it holds, if it is a gzip stream."""
    try:
        with open(path, "rb", buffering=0) as file:
            start = file.read(_ZIPPED_BYTES if unzipped else _TELLING_BYTES)
        if unzipped and start.startswith(_GZIP):
            return zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(start, _TELLING_BYTES)
    except (OSError, zlib.error):
        return b""
    return start[:_TELLING_BYTES]
