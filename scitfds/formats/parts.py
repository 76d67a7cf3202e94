"""The vocabulary that sources and builders share."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Generic, TypeAlias, TypeVar, cast

import numpy as np

from scitfds.support import nests
from scitfds.support.types import Shape

Key = str | int
Detail = TypeVar("Detail")
Keyed = tuple[Key, Mapping[str, object]]  # what a builder yields
# One feature of several examples.
ColumnValues: TypeAlias = np.ndarray | Sequence[np.ndarray | np.generic | str | bytes | float]


@dataclasses.dataclass(frozen=True)
class Sources:
    """Every file that a build reads. A change to any of them makes the dataset stale."""

    root: Path
    files: tuple[Path, ...]

    def relative(self, path: str | Path) -> str:
        """A name for `path` that survives moving the whole tree."""
        # As text: `relative_to` is slow enough to show in an append.
        text, root = str(path if isinstance(path, Path) else Path(path)), str(self.root)
        return "." if text == root else text.removeprefix(f"{root.rstrip('/')}/")


@dataclasses.dataclass(frozen=True)
class Part(Generic[Detail]):
    """A piece of work that needs no other: a file, or rows `start` to `stop` of one.

    Attributes:
        path: The file to read.
        start, stop: The range within it, in whatever unit suits the builder.
        detail: Anything else the builder needs. Keep it small and picklable: it travels to
            cluster workers, and identifies finished work when a build resumes.
        num_examples: How many examples the part yields, if known. A build that gets another
            number stops. Default: `stop - start`. Pass -1 for unknown.
        nbytes: A lower bound on the part's stored size, for the free-space check. Only needed
            where features vary in size.
    """

    path: str | Path
    start: int = 0
    stop: int | None = None
    detail: Detail = None  # type: ignore[assignment]
    num_examples: int | None = None
    nbytes: int = 0

    @property
    def expected_examples(self) -> int | None:
        if self.num_examples is not None:
            return self.num_examples if self.num_examples >= 0 else None
        return None if self.stop is None else self.stop - self.start


@dataclasses.dataclass(frozen=True)
class Field:
    """One feature, described without TFDS."""

    dtype: np.dtype  # a number or bool type; `object` for strings (`str` or `bytes`)
    shape: Shape = ()  # in one example; None for an axis whose length varies
    class_names: tuple[str, ...] | None = None  # what 0, 1, ... stand for, in a scalar integer
    doc: str = ""
    is_image: bool = False  # its values are JPEG or PNG files, of pixels with this type and shape

    @property
    def summary(self) -> str:
        kind = "text" if self.dtype.hasobject else self.dtype.name + " image" * self.is_image
        kind = f"one of {len(self.class_names)} classes" if self.class_names else kind
        return f"{kind} {self.shape}" if self.shape else kind


@dataclasses.dataclass(frozen=True)
class Block:
    """Several examples by column: a nested dict of arrays or lists with one entry a key."""

    keys: Sequence[Key]
    columns: Mapping[str, object]


class Rows:
    """The `(key, example)` pairs of some blocks.

    Return this from `_generate_examples` and the writer encodes whole columns at once.
    """

    def __init__(self, blocks: Iterable[Block]) -> None:
        self.blocks = blocks

    def __iter__(self) -> Iterator[tuple[Key, dict[str, object]]]:
        for block in self.blocks:
            columns = cast(dict[nests.KeyPath, ColumnValues], nests.flatten(block.columns))
            for key, *values in zip(block.keys, *columns.values(), strict=True):
                yield key, nests.nest(dict(zip(columns, values, strict=True)))
