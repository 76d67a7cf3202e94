"""Opened source files as a `Subject`."""

import functools
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from scitfds.catalog.sampling import (
    AT_RANDOM,
    RUN_EXAMPLES,
    Collector,
    Sample,
    SampledValues,
    SampleLimits,
    listed_by_feature,
    traceable,
)
from scitfds.catalog.schema import ShownFeature, read_from
from scitfds.catalog.subject import SLOWER, ShownSplit, Subject
from scitfds.loading.splits.examples import Examples, InPlace
from scitfds.storage.schema import Feature
from scitfds.support import ragged
from scitfds.support.types import Region

# A sample looks at the clock between reads, and is of at least so many if it is large.
_LEAST_READS = 32
_MOST_STREAMED_ROWS = 1 << 16


class Sources(Subject):
    is_stored = False

    def __init__(self, opened: InPlace) -> None:
        self.dataset = self.name = opened
        self.title, self.description = opened.full_name, opened.description
        self._examples = functools.cache(opened.examples)

    def declared(self) -> Iterator[ShownFeature]:
        for one in self.dataset.features:
            names, count = tuple(self.dataset.class_names(one)), one.num_classes or None
            yield ShownFeature(one.name, one.dtype, one.shape, class_names=names, num_classes=count)

    def splits(self) -> list[ShownSplit]:
        return [ShownSplit(name, size.num_examples) for name, size in self.dataset.sizes.items()]

    def sample(self, split: str, budget: SampleLimits) -> Sample:
        examples, features = self._examples(split), read_from(self.dataset, split)
        reader, random = _Reader(examples, features, budget), np.random.default_rng(0)
        how, draws = reader.draws(budget.count(len(examples), len(features)), random)
        kept = reader.collect(features, draws, budget)
        # Pictures show the first few, which would all be of one chunk.
        order = random.permutation(min(map(len, kept.columns.values()), default=0)).tolist()
        numbers = np.concatenate(draws)[: kept.count].tolist()
        for values in (*kept.columns.values(), numbers):
            values[: len(order)] = [values[place] for place in order]
        run: SampledValues = {}
        if self.dataset.in_source_order and (scalars := traceable(features)):
            first = np.arange(min(RUN_EXAMPLES, len(examples)))
            run = reader.collect(scalars, [first], budget.for_a_run()).columns
        parted = sorted(reader.parted)
        return Sample(split, len(examples), kept.count, how, kept.columns, run, [], numbers, parted)

    def cost_of_all(self, features: Sequence[Feature], sample: Sample) -> int:
        examples = self._examples(sample.split)
        size = sample.total * sum(map(examples.bytes_of, features))
        is_packed = size > self.dataset.num_bytes or any(map(examples.chunks, features))
        return 0 if sample.parted else size * (SLOWER if is_packed else 1)


class _Reader:
    """
    Attributes:
        parted: The features of which some example was too large to read whole.
    """

    def __init__(
        self, examples: Examples, features: Sequence[Feature], budget: SampleLimits
    ) -> None:
        self._examples, self._budget, self.parted = examples, budget, set[str]()
        self._source = functools.cache(examples.source)
        sizes = {one: examples.bytes_of(one) for one in features}
        self._sizes = {one: min(size, budget.example_bytes) for one, size in sizes.items()}
        self._chunks = {one: some for one in features if (some := examples.chunks(one))}
        # Examples of varying shape may be much larger than their mean.
        is_large = any(
            size * (1 if f.nbytes else 32) > budget.example_bytes for f, size in sizes.items()
        )
        arrays = [one for one in features if is_large and one.shape and not one.dtype.hasobject]
        self._lengths = {one: examples.lengths(one) for one in arrays}

    def draws(self, count: int, random: np.random.Generator) -> tuple[str, list[np.ndarray]]:
        """The examples of each read, such that no chunk is decoded twice; and that in words."""
        total, budget = len(self._examples), self._budget
        size = max(1, sum(self._sizes.values()))
        step = max(1, min(count, budget.decoded_bytes // size) // _LEAST_READS)
        step = 1 if self._lengths else step
        if not self._chunks:
            order = random.choice(total, count, replace=False)
            return AT_RANDOM, [np.sort(order[n : n + step]) for n in range(0, count, step)]
        edges = max(self._chunks.values(), key=lambda some: np.diff(some.edges).max()).edges
        runs, how = random.permutation(len(edges) - 1), AT_RANDOM
        starts, lengths = edges[runs], np.diff(edges)[runs]
        if total * size > budget.read_bytes:
            how = "a sample taken from some chunks at random"
            if any(some.are_streams for some in self._chunks.values()):
                how = "a sample taken at the start of files"
                most = min(_MOST_STREAMED_ROWS, budget.read_bytes // size // min(len(runs), 8))
                lengths = np.minimum(lengths, max(1, most))
            affordable = max(1, int((lengths.cumsum() * size <= budget.read_bytes).sum()))
            starts, lengths = starts[:affordable], lengths[:affordable]
        # All of a chunk's share is read at once, so the limit on memory cannot cut it short.
        firsts = ragged.offsets_of(lengths)
        count = min(count, int(firsts[-1]), max(1, budget.decoded_bytes // size))
        places = np.sort(random.choice(firsts[-1], count, replace=False))
        owners = firsts.searchsorted(places, "right") - 1
        rows, ends = starts[owners] + places - firsts[owners], np.flatnonzero(np.diff(owners)) + 1
        ends = ends[np.diff(ends // step, prepend=0) > 0]
        return how, [np.sort(some) for some in np.split(rows, ends)]

    def collect(
        self, features: Sequence[Feature], draws: Iterable[np.ndarray], budget: SampleLimits
    ) -> Collector:
        kept = Collector(features, budget)
        for draw in draws:
            is_cut = any(one in self._lengths for one in kept.features)
            for rows in draw[:, None] if is_cut else [draw]:
                if not (wanted := tuple(kept.features)):
                    return kept
                regions = self._middles(wanted, int(rows[0])) if is_cut else {}
                self.parted.update(regions)
                read = listed_by_feature(self._source(wanted).read(rows, regions))
                kept.add(read, len(rows), len(rows) * sum(self._sizes[one] for one in wanted))
        return kept

    def _middles(self, features: Sequence[Feature], row: int) -> dict[str, Region]:
        """Axes of one length are cut alike, so that a mask still fits its image."""
        each = ((one, self._lengths[one]) for one in features if one in self._lengths)
        shapes = {one: lengths[row % len(lengths)].tolist() for one, lengths in each}
        kept = {length: length for shape in shapes.values() for length in shape}
        for one, shape in shapes.items():
            most = max(1, self._budget.example_bytes // one.dtype.itemsize)
            while math.prod(map(kept.__getitem__, shape)) > most:
                kept[max(shape, key=kept.__getitem__)] //= 2
        regions = {}
        for one, shape in shapes.items():
            if cut := {axis: n for axis, n in enumerate(shape) if kept[n] < n}:
                corner = np.array([[(n - kept[n]) // 2 for n in cut.values()]])
                regions[one.name] = Region((*cut,), corner, tuple(kept[n] for n in cut.values()))
        return regions
