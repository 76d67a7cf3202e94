"""Rows in source order, as those who look for breaks in them see them."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np

from scitfds.errors import UsageError
from scitfds.loading.sources.scanning import read_columns
from scitfds.loading.sources.text import with_strings
from scitfds.loading.splits.examples import Examples
from scitfds.storage.meaning.stored import Fills
from scitfds.storage.schema import Feature
from scitfds.support import ragged
from scitfds.support.types import Json

_PIECE_BYTES = 4 << 20


@dataclasses.dataclass
class Series:
    """A break, here and in the modules that find them, is the number of the row after it.

    Attributes:
        firm: The breaks that no clock closes, 0 among them: splits, and sequences of `--steps`.
        files: Those and the breaks between source files, which a clock may close.
        is_whole: Every row of the dataset is here, so the first begins a series.
        settled: Features that mark only breaks that are firm, and so need not be read.
        fills: By feature, the numbers that stand for a missing value.
    """

    name: str
    examples: Examples
    features: Sequence[Feature]
    firm: np.ndarray
    files: np.ndarray
    metadata: Mapping[str, Json] = dataclasses.field(default_factory=dict)
    is_whole: bool = False
    settled: Sequence[str] = ()
    fills: Mapping[str, Fills] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        self._columns: dict[str, np.ndarray] = {}

    @functools.cached_property
    def scalars(self) -> dict[str, Feature]:
        """The features that are one real number or one text in each row."""
        return {
            feature.name: feature
            for feature in self.features
            if feature.encoding not in (None, "image")
            and feature.dtype.kind in "biufO"
            and feature.is_one_value
        }

    def scalar(self, name: str, argument: str) -> Feature:
        if name not in self.scalars:
            raise UsageError(
                f"{self.name} has no feature '{name}' with one value a row. For Windows' "
                f"{argument}, choose from: {', '.join([*self.scalars][:24]) or 'none'}."
            )
        return self.scalars[name]

    def said(self, name: str, metadata: Mapping[str, Json] | None = None) -> dict[str, Json]:
        """A feature's attributes, with its units."""
        kept = cast(dict[str, dict[str, dict]], self.metadata if metadata is None else metadata)
        units = kept.get("units", {})
        said = kept.get("attributes", {}).get(name)
        return {
            **(said if isinstance(said, dict) else {}),
            **({"units": units[name]} if name in units else {}),
        }

    @property
    def by_source(self) -> dict[str, dict[str, Json]]:
        return cast(dict[str, dict[str, Json]], self.metadata.get("by_source", {}))

    def load(self, names: Sequence[str]) -> None:
        """Reads these columns in one pass."""
        wanted = [self.scalars[name] for name in dict.fromkeys(names) if name not in self._columns]
        if wanted:
            found = read_columns(self.examples.scanner(wanted), wanted)
            self._columns |= {name: values.ravel() for name, values in found.items()}

    def column(self, name: str) -> np.ndarray:
        self.load([name])
        return self._columns[name]

    def read(self, features: Sequence[Feature], rows: range) -> dict[str, np.ndarray]:
        decoder = self.examples.source(features)
        step = max(1, _PIECE_BYTES // decoder.example_bytes)
        pieces = [
            decoder.read(np.arange(first, min(first + step, rows.stop))) for first in rows[::step]
        ]
        return {
            f.name: ragged.flat(
                with_strings(ragged.concatenated([p[f.name] for p in pieces]))
            ).ravel()
            for f in features
        }


def breaks_where(differs: np.ndarray) -> np.ndarray:
    """From a bool for each row but the last, which says whether the next is unrelated."""
    return np.flatnonzero(differs) + 1
