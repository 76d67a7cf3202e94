"""What a dataset says of itself, wherever its examples lie."""

import abc
import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from scitfds.errors import UsageError
from scitfds.storage import slices
from scitfds.storage.absent import Absence, absences_in
from scitfds.storage.remote import Location
from scitfds.storage.schema import Feature
from scitfds.support.types import Json

# Names of features, nested as `as_supervised` is to yield them.
Keys: TypeAlias = str | tuple["Keys", ...] | dict[str, "Keys"]


class Piece(NamedTuple):
    """Some records of one shard, or some examples of a split that has no shards."""

    path: str
    skip: int
    take: int


class Dataset(abc.ABC):
    """
    Attributes:
        features: As they are stored, but for the `static` ones.
        in_source_order: Neighbouring examples are neighbours in the sources.
        kept_folder: For results that are worth keeping, if there is one.
    """

    full_name: str
    folder: str
    features: list[Feature]
    supervised_keys: tuple[Keys, ...]
    in_source_order: bool
    description: str
    kept_folder: Location | None

    @property
    @abc.abstractmethod
    def static(self) -> list[Feature]: ...

    @property
    @abc.abstractmethod
    def options(self) -> Mapping[str, Json]:
        """Those that it was made with."""

    @property
    @abc.abstractmethod
    def sizes(self) -> Mapping[str, slices.SplitSize]: ...

    @property
    @abc.abstractmethod
    def num_bytes(self) -> int: ...

    @property
    @abc.abstractmethod
    def hashes(self) -> Sequence[str] | None:
        """Of all that it holds, if they are known."""

    @property
    @abc.abstractmethod
    def shard_identities(self) -> Mapping[str, str]:
        """By the path of each `Piece`: a word that differs once its content does."""

    @abc.abstractmethod
    def metadata(self) -> dict[str, Json]: ...

    @abc.abstractmethod
    def class_names(self, feature: Feature) -> list[str]:
        """Empty if it has none."""

    @abc.abstractmethod
    def file_starts(self, split: str) -> Sequence[int]:
        """The examples that do not follow the one before them in a source."""

    @abc.abstractmethod
    def origins(self, split: str) -> tuple[np.ndarray, list[str]]:
        """Each example's `file` and `row`, and the names of the files."""

    @property
    def every_feature(self) -> list[Feature]:
        return sorted([*self.features, *self.static], key=lambda feature: feature.path)

    @functools.cached_property
    def absent(self) -> dict[str, Absence]:
        """The features that some splits lack."""
        may_lack = self.options.get("converted") and any(None in f.shape for f in self.features)
        return absences_in(self.metadata()) if may_lack else {}

    def lacked_by(self, split: slices.SplitSpec) -> list[str]:
        """The features that any of its examples lack."""
        splits = {name for name, _ in self.ranges(split, allow_none=True)} if self.absent else ()
        return [name for name, one in self.absent.items() if {*one.absent_from} & {*splits}]

    def features_in(self, split: slices.SplitSpec | None) -> list[Feature]:
        """Those of `every_feature` that all its examples have, in their true shapes. None: all."""
        lacked, absent = [] if split is None else self.lacked_by(split), self.absent
        return [
            absent[one.name].as_it_is(one, len(self.class_names(one)))
            if one.name in absent
            else one
            for one in self.every_feature
            if one.name not in lacked
        ]

    def ranges(self, split: slices.SplitSpec, allow_none: bool = False) -> list[tuple[str, range]]:
        """The examples of each split that a split, or a TFDS slice of splits, selects."""
        try:
            chosen = slices.resolve(split, self.sizes)
        except (KeyError, ValueError) as error:
            raise UsageError(
                f"{self.full_name} has no split {split!r} ({' '.join(str(error).split())}). "
                f"Its splits are: {', '.join(self.sizes)}."
            ) from error
        if not chosen and not allow_none:
            raise UsageError(f"{split!r} selects no examples of {self.full_name}. Widen it.")
        return chosen

    def pieces(self, split: slices.SplitSpec, allow_none: bool = False) -> list[Piece]:
        chosen = self.ranges(split, allow_none)
        return [Piece(name, examples.start, len(examples)) for name, examples in chosen]
