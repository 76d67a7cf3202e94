"""The figures of `scitfds.statistics` as a page's rows, each with a histogram or class counts."""

import collections
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scitfds.catalog.bins import Bins, bins_of
from scitfds.catalog.labels import FEW_CLASSES, MOST_CLASSES
from scitfds.catalog.sampling import Sample
from scitfds.catalog.schema import ShownFeature
from scitfds.loading.moments import Tally, are_known
from scitfds.support.figures import Statistics
from scitfds.support.types import NOT_A_TIME

_BINNED_VALUES = 1 << 22
_SEARCHED_TEXTS = 200


class Exact(NamedTuple):
    """What is known of a whole split, by feature."""

    figures: Mapping[str, Statistics] = {}
    values: Mapping[str, np.ndarray] = {}


@dataclasses.dataclass(frozen=True)
class Distribution:
    """Of one feature, or one of its columns. All but `missing` is of the finite values."""

    feature: ShownFeature
    name: str
    is_exact: bool
    count: int
    missing: int
    low: float | None = None  # an int for integers, which a float could round
    high: float | None = None
    mean: float | None = None
    deviation: float | None = None
    histogram: Bins = dataclasses.field(default_factory=Bins)  # maybe of fewer values

    @property
    def bins(self) -> tuple[int, ...]:
        return self.histogram.counts


@dataclasses.dataclass(frozen=True)
class Balance:
    feature: ShownFeature
    is_exact: bool
    counts: list[tuple[str, int]]  # the most frequent first
    total: int  # of which each count is a share
    unseen: int = 0  # declared classes that no value has
    missing: int = 0
    numbers: Sequence[float] = ()  # the values that occur, unless they are text

    @property
    def title(self) -> str:
        is_label = self.feature.is_label or self.feature.is_target
        return "Class balance" if is_label else "Value counts"

    @property
    def remarks(self) -> list[str]:
        said = ["Each class is a column, and counts the examples that have a 1 there."]
        said *= self.feature.holds == "flags"
        if not self.is_exact:
            said.append("These counts are of a sample.")
        if self.missing:
            said.append(f"The shares leave out {self.missing:,} missing.")
        return said


@dataclasses.dataclass(frozen=True)
class Texts:
    feature: ShownFeature
    is_exact: bool
    count: int
    distinct: int
    empty: int
    commonest: list[str]


class Listed(NamedTuple):
    """Values of a feature of text, and which they are."""

    names: Sequence[str] = ()
    title: str = ""


class Summary:
    def __init__(self, split: str = "") -> None:
        self.split = split
        self.numbers: list[Distribution] = []
        self.balances: list[Balance] = []
        self.texts: list[Texts] = []

    @property
    def rows(self) -> list[Distribution | Balance | Texts]:
        return [*self.numbers, *self.balances, *self.texts]

    def values_of(self, feature: ShownFeature) -> Listed:
        """Those of a feature of text whose values repeat, as classes do."""
        rows: list[Balance | Texts] = [*self.balances, *self.texts] if feature.is_text else []
        for row in rows:
            if row.feature is not feature:
                continue
            if isinstance(row, Balance):
                names, distinct = [name for name, _ in row.counts], len(row.counts)
            elif 2 * row.distinct <= row.count:
                names, distinct = row.commonest, row.distinct
            else:
                break
            part = f"The {len(names):,} commonest of " if len(names) < distinct else ""
            where = self.split if row.is_exact else f"a sample of {self.split}"
            return Listed(names, f"{part}{distinct:,} value{'s' * (distinct != 1)} in {where}")
        return Listed()


def summarise(features: Sequence[ShownFeature], sample: Sample, exact: Exact = Exact()) -> Summary:  # noqa: B008
    result = Summary(sample.split)
    for feature in features:
        if feature.fills is None or not (examples := sample.columns.get(feature.name)):
            continue
        known, whole = exact.figures.get(feature.name), exact.values.get(feature.name)
        is_sampled = len(examples) < sample.total or feature.name in sample.parted
        is_whole = whole is not None or not is_sampled
        values = np.concatenate(examples, axis=None) if whole is None else whole.reshape(-1)
        if feature.is_text:
            _add_text(result, feature, is_whole, values)
        elif feature.holds == "flags":
            result.balances.append(_flags(feature, is_whole, values))
        elif feature.has_classes and (found := _balance(feature, is_whole, values, known)):
            result.balances.append(found)
        else:
            result.numbers.extend(_by_column(feature, is_whole, values, known))
    result.balances.sort(
        key=lambda balance: not (balance.feature.is_label or balance.feature.is_target)
    )
    return result


def real(values: np.ndarray) -> np.ndarray:
    """As float64, with complex numbers by their magnitude."""
    return (np.abs(values) if values.dtype.kind == "c" else values).astype(np.float64)


def measured(feature: ShownFeature, values: np.ndarray) -> np.ndarray:
    """As `real`, with NaN for fill values and missing times."""
    fills = (*(feature.fills or ()), *([NOT_A_TIME] if feature.time_scale else ()))
    return np.where(are_known(values, fills), real(values), np.nan)


def _add_text(result: Summary, feature: ShownFeature, is_exact: bool, values: np.ndarray) -> None:
    seen = collections.Counter(values.tolist())
    most = MOST_CLASSES if feature.is_target else min(FEW_CLASSES, len(values) // 5)
    commonest = seen.most_common(None if len(seen) <= most else _SEARCHED_TEXTS)
    counts = [(feature.spell(value), count) for value, count in commonest]
    if 1 < len(seen) <= most:
        result.balances.append(Balance(feature, is_exact, counts, len(values)))
    else:
        empty, names = seen[b""] + seen[""], [name for name, _ in counts]
        result.texts.append(Texts(feature, is_exact, len(values), len(seen), empty, names))


def _balance(
    feature: ShownFeature, is_exact: bool, values: np.ndarray, known: Statistics | None
) -> Balance | None:
    if not is_exact and known and known.class_counts:
        codes = {name: code for code, name in enumerate(feature.class_names)}
        pairs = [(codes.get(str(k), k), n) for k, n in known.class_counts.items() if n]
        is_exact, missing = True, int(known.missing)
    else:
        labels, counts = np.unique(values, return_counts=True)
        counts *= np.isfinite(measured(feature, labels))
        missing = len(values) - int(counts.sum())
        pairs = [pair for pair in zip(labels.tolist(), counts.tolist(), strict=True) if pair[1]]
    if not pairs:
        return None
    pairs.sort(key=lambda pair: -pair[1])
    unseen = len({*range(feature.num_classes or 0)} - {label for label, _ in pairs})
    named = [(feature.spell(label), count) for label, count in pairs]
    total, numbers = sum(n for _, n in pairs), sorted(float(label) for label, _ in pairs)
    return Balance(feature, is_exact, named, total, unseen, missing, numbers)


def _flags(feature: ShownFeature, is_exact: bool, values: np.ndarray) -> Balance:
    table = values.reshape(-1, feature.shape[0] or 0)
    names = feature.columns or map(str, range(table.shape[1]))
    counts = zip(names, (table == 1).sum(0).tolist(), strict=True)
    return Balance(feature, is_exact, sorted(counts, key=lambda pair: -pair[1]), len(table))


def _by_column(
    feature: ShownFeature, is_exact: bool, values: np.ndarray, known: Statistics | None
) -> Iterator[Distribution]:
    name = f"|{feature.name}|" if values.dtype.kind == "c" else feature.name
    names = [f"{name}[{column}]" for column in feature.shown_columns] or [name]
    table = (np.abs(values) if values.dtype.kind == "c" else values).reshape(-1, len(names))
    if known is None:
        tally = Tally(name, (-1,), feature.fills or (), 0)
        tally.add([table])
    found = known or tally.figures()
    columns = found.count, found.missing, found.min, found.max, found.mean, found.std
    for place, row in enumerate(zip(*(np.ravel(x).tolist() for x in columns), strict=True)):
        count, missing, *moments = row
        if count:
            if values.dtype.kind in "biu":
                moments[:2] = map(int, moments[:2])
            moments.append(_bins(feature, table[:, place], *moments[:2]))
        facts = feature, names[place], is_exact or known is not None, count, missing
        yield Distribution(*facts, *(moments if count else ()))


def _bins(feature: ShownFeature, values: np.ndarray, low: float, high: float) -> Bins:
    if len(values) > _BINNED_VALUES:
        values = values[np.random.default_rng(0).integers(len(values), size=_BINNED_VALUES)]
    return bins_of(values[np.isfinite(measured(feature, values))], low, high)
