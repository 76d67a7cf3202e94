"""What a modeller asks of each feature: range, mean, deviation, missing values, class balance."""

import collections
import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from scitfds.catalog.sampling import Sample
from scitfds.catalog.schema import Feature
from scitfds.support.types import NOT_A_TIME

_CHUNK_VALUES = 1 << 18
_BINS = 32
_BINNED_VALUES = 200_000
_MAX_NAMED_COLUMNS = 1024
_MAX_UNNAMED_COLUMNS = 12
_MAX_CATEGORIES = 20
_MAX_UNDECLARED_CLASSES = 1000


@dataclasses.dataclass(frozen=True)
class Distribution:
    """Of one feature, or one of its columns. Range and moments are of the finite values."""

    feature: Feature
    name: str
    count: int
    nan: int
    inf: int
    low: float | None = None  # an int for integers, which a float could round
    high: float | None = None
    mean: float | None = None
    deviation: float | None = None
    bins: tuple[int, ...] = ()  # of equal width, from `low` to `high`


@dataclasses.dataclass(frozen=True)
class Balance:
    feature: Feature
    counts: list[tuple[str, int]]  # the most frequent first
    unseen: int  # declared classes that the sample lacks

    @property
    def total(self) -> int:
        return sum(count for _, count in self.counts)


@dataclasses.dataclass(frozen=True)
class Texts:
    feature: Feature
    count: int
    distinct: int
    empty: int
    commonest: str


class Statistics:
    def __init__(self) -> None:
        self.numbers: list[Distribution] = []
        self.balances: list[Balance] = []
        self.texts: list[Texts] = []


def summarise(features: Sequence[Feature], sample: Sample) -> Statistics:
    result = Statistics()
    for feature in features:
        if not (examples := sample.columns.get(feature.name)):
            continue
        values = np.concatenate(examples, axis=None)
        if feature.is_text:
            _add_text(result, feature, values)
        elif (feature.is_label or values.dtype == bool) and (found := _balance(feature, values)):
            result.balances.append(found)
        else:
            result.numbers.extend(_by_column(feature, values))
    result.balances.sort(key=lambda balance: not balance.feature.is_label)
    return result


def with_float_labels(features: Sequence[Feature], sample: Sample) -> list[Feature]:
    """Marks as labels the floats that are named like one and hold a few whole numbers."""

    def holds_classes(feature: Feature) -> bool:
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


def _add_text(result: Statistics, feature: Feature, values: np.ndarray) -> None:
    seen = collections.Counter(values.tolist())
    counts = [(feature.spell(value), count) for value, count in seen.most_common(_MAX_CATEGORIES)]
    if 1 < len(seen) <= min(_MAX_CATEGORIES, len(values) // 5):
        result.balances.append(Balance(feature, counts, 0))
    else:
        commonest = counts[0][0] if counts else ""
        result.texts.append(Texts(feature, len(values), len(seen), seen[b""] + seen[""], commonest))


def _balance(feature: Feature, values: np.ndarray) -> Balance | None:
    labels, counts = np.unique(values, return_counts=True)
    too_many = feature.num_classes is None and len(labels) > _MAX_UNDECLARED_CLASSES
    if too_many or not len(labels):
        return None
    pairs = sorted(zip(labels.tolist(), counts.tolist(), strict=True), key=lambda pair: -pair[1])
    declared = feature.num_classes or 0
    unseen = declared - sum(0 <= label < declared for label, _ in pairs)
    return Balance(feature, [(feature.spell(label), count) for label, count in pairs], unseen)


def _by_column(feature: Feature, values: np.ndarray) -> Iterator[Distribution]:
    name = f"|{feature.name}|" if values.dtype.kind == "c" else feature.name
    width = (feature.shape[-1] if feature.shape else None) or 1
    if 1 < width <= (_MAX_NAMED_COLUMNS if feature.columns else _MAX_UNNAMED_COLUMNS):
        for place, column in enumerate(feature.columns or range(width)):
            yield _numbers(feature, f"{name}[{column}]", values[place::width])
    else:
        yield _numbers(feature, name, values)


def _numbers(feature: Feature, name: str, values: np.ndarray) -> Distribution:
    count, nan = len(values), 0
    if feature.time_unit:
        values = values[values != NOT_A_TIME]
        nan = count - len(values)
    elif values.dtype.kind not in "iu":
        values = values if values.dtype.kind == "f" else real(values)
        nan = int(np.isnan(values).sum())
        values = values[np.isfinite(values)]
    row = functools.partial(Distribution, feature, name, count, nan, count - nan - len(values))
    if not len(values):
        return row()
    low, high = values.min().item(), values.max().item()
    if float(low) == float(high):
        return row(low, high, low, float((values - values.min()).std()), (len(values),))
    # Squares of values near 1e-200 or 1e200 would leave float64's range.
    scale = float(max(abs(low), abs(high)))
    chunks = np.split(values, range(_CHUNK_VALUES, len(values), _CHUNK_VALUES))
    mean = math.fsum((real(chunk) / scale).sum() for chunk in chunks) / len(values)
    squares = math.fsum(np.square(real(chunk) / scale - mean).sum() for chunk in chunks)
    deviation = scale * math.sqrt(squares / len(values))
    return row(low, high, mean * scale, deviation, _bins(values, low, high, scale))


def _bins(values: np.ndarray, low: float, high: float, scale: float) -> tuple[int, ...]:
    if len(values) > _BINNED_VALUES:
        values = values[np.random.default_rng(0).integers(len(values), size=_BINNED_VALUES)]
    count = min(_BINS, int(high - low) + 1) if isinstance(low, int) else _BINS
    places = (real(values) / scale - low / scale) / (high / scale - low / scale or 1)
    indices = np.minimum((places * count).astype(int), count - 1)
    return tuple(np.bincount(indices, minlength=count).tolist())
