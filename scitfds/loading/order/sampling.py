"""Subsets and weights: which examples the positions of an epoch stand for.

Runs resume across releases, so the draws are part of the interface. Do not change them.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import xxhash

from scitfds.errors import UsageError
from scitfds.loading.options import Options
from scitfds.loading.order.windows import WindowIndex
from scitfds.support.jit import kernel

_MOST_WEIGHTED = 2**32 - 1
_MENTION = 1 << 36  # above the number of any example that a subset is given for
_THRESHOLD, _OWN, _ALIAS = range(3)


class Sampler:
    """
    Attributes:
        size: The length of an epoch.
        chosen: The example at each of its places, unless that is the place's own number.
        aliases: For draws with replacement, Walker's table of the examples.
    """

    def __init__(
        self, size: int, chosen: np.ndarray | None = None, aliases: np.ndarray | None = None
    ) -> None:
        self.size, self.chosen, self.aliases = size, chosen, aliases

    @functools.cached_property
    def digest(self) -> str:
        """Empty for every example once."""
        table = self.chosen if self.aliases is None else self.aliases
        return "" if table is None else xxhash.xxh3_64_hexdigest(table.data)

    def at(self, places: np.ndarray, with_tickets: bool) -> tuple[np.ndarray, np.ndarray]:
        """The examples at some places of an epoch without weights, and their tickets."""
        examples = places if self.chosen is None else self.chosen.take(places)
        tickets = self._tickets if with_tickets else None
        return examples, examples if tickets is None else tickets.take(places)

    def places_before(self, examples: np.ndarray) -> np.ndarray:
        """How many places have a lower example than each, if the `chosen` ones rise."""
        return examples if self.chosen is None else self.chosen.searchsorted(examples)

    @functools.cached_property
    def _tickets(self) -> np.ndarray | None:
        """`chosen`, with each further mention of an example made a number of its own.

        None if there is no such mention.
        """
        if self.chosen is None or np.bincount(self.chosen).max() == 1:
            return None
        order = np.argsort(self.chosen, kind="stable")
        ranked, mentions = self.chosen[order], np.empty_like(order)
        mentions[order] = np.arange(len(order)) - ranked.searchsorted(ranked)
        return self.chosen + mentions * _MENTION

    def share_of(self, is_so: Callable[[np.ndarray], np.ndarray]) -> float:
        """Of an epoch, for the examples of which that holds."""
        if (aliases := self.aliases) is None:
            return float(is_so(self.at(np.arange(self.size), with_tickets=False)[0]).mean())
        own = aliases[:, _THRESHOLD].astype(np.int64)
        each = own * is_so(aliases[:, _OWN]) + (2**32 - own) * is_so(aliases[:, _ALIAS])
        return int(each.sum(dtype=np.uint64)) / 2**32 / len(own)

    @property
    def any_example(self) -> int:
        if self.aliases is not None:
            return int(self.aliases[0, _OWN])
        return 0 if self.chosen is None else int(self.chosen[0])


class Choice(NamedTuple):
    """The examples or windows that `subset` leaves, and the row that each counts as."""

    examples: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, options: Options, total: int, windows: WindowIndex | None) -> "Choice":
        rows = np.arange(total) if options.subset is None else _subset(options.subset, total)
        examples, what = rows, "examples"
        if windows is not None:
            anchors, what = windows.anchors(), "row that ends the past of a window"
            places = np.minimum(anchors.searchsorted(rows), len(anchors) - 1)
            examples = places[anchors[places] == rows]
            if len(examples) and options.windows and options.windows.inside_subset:
                is_inside = windows.are_inside(examples, np.bincount(rows, minlength=total) > 0)
                examples, what = examples[is_inside], "window with all of its rows"
            rows = anchors[examples]
        if not len(rows):
            raise UsageError(f"subset selects no {what}. Widen it.")
        return cls(examples, rows)

    def rising(self) -> "Choice":
        return Choice(np.sort(self.examples), np.sort(self.rows))


def sampler_for(
    options: Options,
    firsts: Sequence[int],
    windows: WindowIndex | None,
    shares: Sequence[float] | None = None,
    labels: np.ndarray | None = None,
    choice: Choice | None = None,
) -> Sampler:
    """`firsts` has the first row of each dataset, and then the total. `labels` are to balance."""
    total, given = firsts[-1], (options.subset, options.weights, labels, choice)
    if all(one is None for one in given) and not shares:
        return Sampler(total if windows is None else len(windows))
    examples, rows = choice or Choice.of(options, total, windows)
    if options.weights is None and labels is None and not shares:
        return Sampler(len(rows), examples)
    if options.block_size > 1 or total > _MOST_WEIGHTED:
        raise UsageError("Weighted draws take no block_size, and fewer than 2**32 examples.")
    weights = (
        np.ones(len(rows)) if options.weights is None else _weights(options.weights, total)[rows]
    )
    bounds = itertools.pairwise(firsts) if shares else [(0, total)]
    for share, (first, end) in zip(shares or [1], bounds, strict=True):
        own = np.flatnonzero((first <= rows) & (rows < end))
        if labels is not None:
            _, classes, counts = np.unique(
                labels[rows[own]], return_inverse=True, return_counts=True
            )
            weights[own] = 1 / counts[classes]
        if not weights[own].any():
            among = f" from {first:,} to {end - 1:,}, which have a share," if shares else ""
            raise UsageError(f"No chosen example{among} has a weight above 0. Give one some.")
        weights[own] /= weights[own].max()
        weights[own] *= share / np.cumsum(weights[own])[-1]  # `sum` may round by the processor
    drawn = np.flatnonzero(weights)
    aliases = np.empty((len(drawn), 3), np.uint32)
    aliases[:, _OWN] = aliases[:, _ALIAS] = examples[drawn]
    _pair_up(weights[drawn] * (len(drawn) / np.cumsum(weights)[-1]), aliases)
    return Sampler(len(rows), aliases=aliases)


def _vector(name: str, given: npt.ArrayLike, kinds: str, wanted: str) -> np.ndarray:
    try:
        values = np.asarray(given)
    except ValueError:
        values = np.asarray(None)
    if (
        not values.ndim
        or values.size != len(values)
        or (values.size and values.dtype.kind not in kinds)
    ):
        raise UsageError(f"{name} must be {wanted}. Got {values.dtype} of shape {values.shape}.")
    return values.ravel()


def _subset(given: npt.ArrayLike, total: int) -> np.ndarray:
    values = _vector("subset", given, "biu", "a bool for each example, or numbers of examples")
    if values.dtype == bool:
        _check_length("subset", values, total)
        return np.flatnonzero(values)
    if len(values) == total > 2 and values.max() <= 1 and values.min() >= 0:
        raise UsageError("subset holds only 0 and 1. If it is a mask, pass it with astype(bool).")
    if len(outside := values[(values < 0) | (values >= total)]):
        raise UsageError(
            f"subset holds {outside[0]}, but the examples are numbered 0 to {total - 1:,}."
        )
    return values.astype(np.int64)


def _weights(given: npt.ArrayLike, total: int) -> np.ndarray:
    values = _vector("weights", given, "biuf", "a number for each example").astype(np.float64)
    _check_length("weights", values, total)
    if len(wrong := np.flatnonzero(~((values >= 0) & (values < np.inf)))):
        raise UsageError(
            f"weights must be finite and 0 or more, but number {wrong[0]} is {values[wrong[0]]}."
        )
    return values


def _check_length(name: str, values: np.ndarray, total: int) -> None:
    if len(values) != total:
        shares = " Shares of datasets go with their names, as {'a': 0.7, 'b': 0.3}."
        raise UsageError(
            f"{name} has {len(values):,} entries, but the split has {total:,} examples. Make it "
            f"from scitfds.columns of the same split.{shares if name == 'weights' else ''}"
        )


@kernel
def _pair_up(loads: np.ndarray, aliases: np.ndarray) -> None:
    """Tops up each load below the mean of 1 from one above it, which becomes its alias."""
    stack = np.empty(len(loads), np.int64)
    light, heavy = 0, len(loads)
    for n in range(len(loads)):
        aliases[n, _THRESHOLD] = 0
        if loads[n] < 1:
            stack[light], light = n, light + 1
        else:
            stack[heavy - 1], heavy = n, heavy - 1
    while light and heavy < len(loads):
        small, large = stack[light - 1], stack[heavy]
        aliases[small, _THRESHOLD] = min(max(loads[small], 0.0) * 2.0**32, 2.0**32 - 1)
        aliases[small, _ALIAS] = aliases[large, _OWN]
        loads[large] = loads[large] + loads[small] - 1
        if loads[large] < 1:
            stack[light - 1], heavy = large, heavy + 1
        else:
            light -= 1


@kernel
def _mixed(number: np.uint64) -> np.uint64:
    number = (number ^ number >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    number = (number ^ number >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return number ^ number >> np.uint64(31)


@kernel
def draw_weighted(positions: np.ndarray, aliases: np.ndarray, keys: np.ndarray) -> None:
    """Replaces each position in an epoch by an example, whatever the others hold."""
    for n in range(len(positions)):
        turn = np.uint64(positions[n]) * np.uint64(0x9E3779B97F4A7C15)
        fraction = np.int64(_mixed(keys[0] + turn) >> np.uint64(11)) * 2.0**-53
        slot = min(int(fraction * len(aliases)), len(aliases) - 1)
        is_own = _mixed(keys[1] + turn) >> np.uint64(32) < aliases[slot, _THRESHOLD]
        positions[n] = aliases[slot, _OWN] if is_own else aliases[slot, _ALIAS]
