"""The figures of `scitfds.statistics` as a page's rows, each with a histogram or class counts."""

import collections
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scitfds.catalog.sampling import Sample
from scitfds.catalog.schema import ShownFeature
from scitfds.loading.moments import Tally, are_known
from scitfds.support.figures import Statistics

_BINS = 32
_BINNED_VALUES = 1 << 22
_MAX_CATEGORIES = 20
_MAX_UNDECLARED_CLASSES = 1000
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
    bins: tuple[int, ...] = ()  # of equal width, from `low` to `high`; maybe of fewer values


@dataclasses.dataclass(frozen=True)
class Balance:
    feature: ShownFeature
    is_exact: bool
    counts: list[tuple[str, int]]  # the most frequent first
    unseen: int  # declared classes that no value has

    @property
    def total(self) -> int:
        return sum(count for _, count in self.counts)


@dataclasses.dataclass(frozen=True)
class Texts:
    feature: ShownFeature
    is_exact: bool
    count: int
    distinct: int
    empty: int
    commonest: list[str]


class Summary:
    def __init__(self) -> None:
        self.numbers: list[Distribution] = []
        self.balances: list[Balance] = []
        self.texts: list[Texts] = []

    @property
    def rows(self) -> list[Distribution | Balance | Texts]:
        return [*self.numbers, *self.balances, *self.texts]

    def names_in(self, feature: ShownFeature) -> list[str]:
        """The classes of a feature that holds them as text."""
        names = [n for b in self.balances if b.feature is feature for n, _ in b.counts]
        repeating = (t for t in self.texts if t.feature is feature and 2 * t.distinct <= t.count)
        return [*names, *(name for texts in repeating for name in texts.commonest)]


def summarise(features: Sequence[ShownFeature], sample: Sample, exact: Exact = Exact()) -> Summary:  # noqa: B008
    result = Summary()
    for feature in features:
        if feature.fills is None or not (examples := sample.columns.get(feature.name)):
            continue
        known, whole = exact.figures.get(feature.name), exact.values.get(feature.name)
        is_sampled = len(examples) < sample.total or feature.name in sample.parted
        is_whole = whole is not None or not is_sampled
        values = np.concatenate(examples, axis=None) if whole is None else whole.reshape(-1)
        if feature.is_text:
            _add_text(result, feature, is_whole, values)
        elif feature.has_classes and (found := _balance(feature, is_whole, values, known)):
            result.balances.append(found)
        else:
            result.numbers.extend(_by_column(feature, is_whole, values, known))
    result.balances.sort(key=lambda balance: not balance.feature.is_label)
    return result


def with_float_labels(features: Sequence[ShownFeature], sample: Sample) -> list[ShownFeature]:
    """Marks as labels the floats that are named like one and hold a few whole numbers."""

    def holds_classes(feature: ShownFeature) -> bool:
        examples = sample.columns.get(feature.name)
        if not (examples and feature.dtype.kind == "f" and feature.may_be_label):
            return False
        values = np.unique(np.concatenate(examples, axis=None))
        return len(values) <= _MAX_CATEGORIES and all(map(float.is_integer, values.tolist()))

    return [
        dataclasses.replace(f, num_classes=f.num_classes or 0) if holds_classes(f) else f
        for f in features
    ]


def real(values: np.ndarray) -> np.ndarray:
    """As float64, with complex numbers by their magnitude."""
    return (np.abs(values) if values.dtype.kind == "c" else values).astype(np.float64)


def _add_text(result: Summary, feature: ShownFeature, is_exact: bool, values: np.ndarray) -> None:
    seen = collections.Counter(values.tolist())
    counts = [(feature.spell(value), count) for value, count in seen.most_common(_SEARCHED_TEXTS)]
    if 1 < len(seen) <= min(_MAX_CATEGORIES, len(values) // 5):
        result.balances.append(Balance(feature, is_exact, counts, 0))
    else:
        empty, names = seen[b""] + seen[""], [name for name, _ in counts]
        result.texts.append(Texts(feature, is_exact, len(values), len(seen), empty, names))


def _balance(
    feature: ShownFeature, is_exact: bool, values: np.ndarray, known: Statistics | None
) -> Balance | None:
    if not is_exact and known and known.class_counts:
        codes = {name: code for code, name in enumerate(feature.class_names)}
        pairs = [(codes.get(str(k), k), n) for k, n in known.class_counts.items() if n]
        is_exact = True
    else:
        labels, counts = np.unique(values, return_counts=True)
        counts *= are_known(labels, feature.fills or ())
        pairs = [pair for pair in zip(labels.tolist(), counts.tolist(), strict=True) if pair[1]]
    if not pairs or (feature.num_classes is None and len(pairs) > _MAX_UNDECLARED_CLASSES):
        return None
    pairs.sort(key=lambda pair: -pair[1])
    unseen = len({*range(feature.num_classes or 0)} - {label for label, _ in pairs})
    return Balance(feature, is_exact, [(feature.spell(k), count) for k, count in pairs], unseen)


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


def _bins(feature: ShownFeature, values: np.ndarray, low: float, high: float) -> tuple[int, ...]:
    if len(values) > _BINNED_VALUES:
        values = values[np.random.default_rng(0).integers(len(values), size=_BINNED_VALUES)]
    values = values[np.isfinite(real(values)) & are_known(values, feature.fills or ())]
    if float(low) == float(high):
        return (len(values),)
    if width := bin_width(low, high):
        steps = (real(values) - low).clip(0, high - low).astype(int) // width
        return tuple(np.bincount(steps, minlength=int(high - low) // width + 1).tolist())
    scale = float(max(abs(low), abs(high)))  # differences near 1e308 would overflow
    places = (real(values) / scale - low / scale) / (high / scale - low / scale or 1)
    return tuple(np.bincount((places * _BINS).astype(int).clip(0, _BINS - 1), None, _BINS).tolist())


def bin_width(low: float, high: float) -> int | None:
    """A whole number for few integers, or some bins would get one more than their neighbours."""
    span = high - low + 1 if isinstance(low, int) and isinstance(high, int) else 0
    return -(-span // _BINS) if 0 < span < _BINS**2 else None
