"""`scitfds.statistics`."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import cast

import numpy as np

from scitfds.errors import UsageError
from scitfds.loading.finishing.choosing import Nest, features_named, leaves_in
from scitfds.loading.finishing.reading import Reading
from scitfds.loading.finishing.request import Request
from scitfds.loading.moments import MOST_CLASSES, Tally
from scitfds.loading.options import Options, Transforms
from scitfds.loading.prefetching import prefetched
from scitfds.loading.sources.base import BatchSource
from scitfds.loading.sources.decoding import Decoder
from scitfds.loading.sources.sifting import Sifter, worth_sifting
from scitfds.loading.sources.streaming import Streamer, is_streamed
from scitfds.loading.sources.text import with_strings
from scitfds.loading.sources.thinning import thinned
from scitfds.loading.splits.mixture import Folders, Mixture, Names
from scitfds.loading.splits.shards import Shards
from scitfds.storage.described import Dataset, Piece
from scitfds.storage.kept import Kept
from scitfds.storage.locating import StorageOptions
from scitfds.storage.meaning.stored import known_fills
from scitfds.storage.records import Selection
from scitfds.storage.schema import Feature
from scitfds.storage.slices import SplitSpec
from scitfds.support.arguments import whole_number
from scitfds.support.figures import Statistics
from scitfds.support.machine import usable_cores
from scitfds.support.types import Json, PathLike
from scitfds.transforms.running import Runner

_BATCH_BYTES = 6 << 20  # so that it is still in the cache when it is summed
_JOB_BYTES, _LEAST_A_JOB = 48 << 20, 8
_VERSION = 3  # of what is kept
# What each feature's `Tally` saved.
Saved = dict[str, Mapping[str, Json]]
_Gather = Callable[[range], Mapping[str, Tally]]


def statistics(
    name: Names,
    split: SplitSpec = "train",
    *,
    features: Sequence[str] | None = None,
    axis: int | Sequence[int] | None = None,
    transforms: Transforms | None = None,
    data_dir: PathLike | None = None,
    storage_options: StorageOptions = None,
    cache_dir: PathLike | None = None,
    cache_size: int | None = None,
) -> dict[str, Statistics]:
    """For each feature: `count`, `mean`, `std`, `min`, `max`, `missing` and `class_counts`.

    The figures are exact, and are kept for each shard, so that a second call reads no record.

    Args:
        features: Default: those that are real numbers, and the label.
        axis: An axis of one example to keep, such as -1 for each channel; or several.
        transforms: As for `batches`. The figures are of what they give.
    """
    mixture = Mixture.open(
        Folders.of(name, data_dir, storage_options, cache_dir, cache_size), split
    )
    survey = _Survey(mixture, features, axis, transforms)
    pieces = [(stored, piece) for stored in mixture.datasets for piece in stored.pieces(split)]
    kept = {stored: survey.kept(stored) for stored in mixture.datasets}
    found = [{k: v for k, some in kept[s].items() if (v := some.get(piece))} for s, piece in pieces]
    firsts = list(itertools.accumulate((piece.take for _, piece in pieces), initial=0))
    unread = [n for n, saved in enumerate(found) if len(saved) < len(survey.recorded)]
    new: dict[Dataset, dict[Piece, Saved]] = {}

    def each_piece() -> Iterator[Mapping[str, Tally]]:
        read = survey.read([range(*firsts[n : n + 2]) for n in unread])
        for (stored, piece), saved in zip(pieces, found, strict=True):
            if len(saved) == len(survey.recorded):
                yield survey.restored(saved)
                continue
            tallies = next(read)
            new.setdefault(stored, {})[piece] = {k: tallies[k].saved() for k in kept[stored]}
            yield tallies

    whole = survey.joined(itertools.chain(each_piece(), survey.static()))
    for stored, answers in new.items():
        for feature, some in kept[stored].items():
            some.keep({piece: saved[feature] for piece, saved in answers.items()})
    return {feature: survey.figures(feature, tally) for feature, tally in whole.items()}


class _Survey:
    """What to gather of which features, and the pass that does."""

    def __init__(
        self,
        mixture: Mixture,
        named: Sequence[str] | None,
        axis: int | Sequence[int] | None,
        transforms: Transforms | None,
    ) -> None:
        self._mixture, stored = mixture, mixture.datasets[0]
        labels = set(leaves_in(cast("Nest[str]", mixture.supervised_keys[1:])))
        usual = [
            feature.name
            for feature in mixture.features
            if feature.encoding and (feature.dtype.kind not in "Oc" or feature.name in labels)
        ]
        if named is None and not usual:
            raise UsageError(f"{mixture.name} has no numeric feature. Name one in features=[...].")
        options = Options(
            batch_size=1,
            world_size=1,
            features=usual if named is None else named,
            transforms=transforms,
        )
        paths, fills = (
            [f.path for f in mixture.features],
            functools.partial(known_fills, mixture.fills),
        )
        self._request = Request(paths, None, options, fills)
        recorded = [feature.widened() for feature in mixture.features if not feature.is_static]
        self._reading = Reading.of(self._request, recorded, mixture, crops=False)
        self.features = {
            f.name: f for f in features_named(options.features or (), mixture.features)
        }
        self.recorded = {name: f for name, f in self.features.items() if not f.is_static}
        mixture.check_readable([*self.features.values()], every=False)
        self._class_names = {k: stored.class_names(f) for k, f in self.features.items()}
        self._settings = {
            name: (_kept_axes(f, axis, named is not None), self._fills(f), self._most_classes(f))
            for name, f in self.features.items()
        }

    def _fills(self, feature: Feature) -> tuple[float, ...]:
        """Those that its transforms leave."""
        if self._request.chained.is_masked(feature.path):
            return ()
        return known_fills(self._mixture.fills, feature.name)

    def _most_classes(self, feature: Feature) -> int:
        known = max(len(self._class_names[feature.name]), feature.num_classes)
        is_one = set(feature.whole_shape) <= {1} or feature.dtype.hasobject
        is_counted = (known or is_one) and feature.dtype.kind in "biuO"
        return (
            known + MOST_CLASSES
            if is_counted and feature.path not in self._request.chained.chains
            else 0
        )

    def kept(self, stored: Dataset) -> dict[str, Kept]:
        """Nothing is kept after a function or a random transform, which may change any feature."""
        chains = {
            path: [one.fingerprint for one in c] for path, c in self._request.chained.chains.items()
        }
        if not all(map(all, chains.values())):
            return {}
        return {
            name: Kept(
                stored, repr((_VERSION, feature, self._settings[name], chains.get(feature.path)))
            )
            for name, feature in self.recorded.items()
        }

    def _tallies(self) -> dict[str, Tally]:
        return {name: Tally(name, *settings) for name, settings in self._settings.items()}

    def restored(self, saved: Saved) -> dict[str, Tally]:
        tallies = self._tallies()
        for name, some in saved.items():
            tallies[name].restore(some)
        return tallies

    def joined(self, some: Iterable[Mapping[str, Tally]]) -> dict[str, Tally]:
        tallies = self._tallies()
        for others, (name, tally) in itertools.product(some, tallies.items()):
            tally.include(others[name])
        return tallies

    def _summable(self) -> dict[str, tuple[int, ...]]:
        """The features that can be summed as they are read, with the lengths of their kept axes."""
        later, found = self._request.chained.steps(self._reading.lookups).every, {}
        for name, feature in self.recorded.items():
            axes, _, has_classes = self._settings[name]
            is_final = all(one.transform.fingerprint and one.name != name for one in later)
            if is_final and axes == tuple(range(-len(axes), 0)) and not has_classes:
                found[name] = tuple(feature.shape[axis] or 0 for axis in axes)
        return found

    def _runner(self, features: Iterable[Feature]) -> Runner:
        names, steps = {f.name for f in features}, self._reading.steps(self._request).every
        return Runner([step for step in steps if step.name in names], 0, 1)

    def static(self) -> Iterator[dict[str, Tally]]:
        """Such a field counts once for each dataset."""
        for feature in (feature for feature in self.features.values() if feature.is_static):
            source, tallies = self._mixture.examples.scanner([feature]), self._tallies()
            for first in self._mixture.firsts[:-1]:
                _add(source, self._runner([feature]), range(first, first + 1), tallies)
            yield tallies

    def read(self, pieces: Sequence[range]) -> Iterator[dict[str, Tally]]:
        if not pieces:
            return
        examples, features = self._mixture.examples, self._reading.features
        gather = (
            self._from_records(examples.records)
            if isinstance(examples, Shards)
            else self._plainly()
        )
        nbytes = max(examples.stored_bytes, sum(feature.nbytes for feature in features), 1)
        size, threads = max(_LEAST_A_JOB, _JOB_BYTES // nbytes), usable_cores()
        cuts = [[piece[n : n + size] for n in range(0, len(piece), size)] for piece in pieces]
        jobs = (functools.partial(gather, examples) for some in cuts for examples in some)
        results = prefetched(jobs, threads, 2 * threads)
        for some in cuts:
            yield self.joined(itertools.islice(results, len(some)))

    def _plainly(self) -> _Gather:
        features = self._reading.features
        source, runner = self._mixture.examples.scanner(features), self._runner(features)
        return lambda examples: _add(source, runner, examples, self._tallies())

    def _from_records(self, records: Selection) -> _Gather:
        reading, kept = self._reading, self._summable()
        lookups, summable = reading.lookups, [f for f in reading.features if f.name in kept]
        streamed = [f for f in summable if is_streamed(f, lookups.get(f.name))]
        bare = [f for f in summable if f.name not in lookups and not self._fills(f)]
        sifted = [] if streamed else worth_sifting(records, bare, kept)
        others = [f for f in reading.features if f not in streamed + sifted]
        streamer = Streamer(records, streamed, lookups, kept)
        sifter = Sifter(records, sifted, kept) if sifted else None
        whole = Decoder(records, reading.features, lookups)
        rest = Decoder(thinned(records, others), others, lookups) if streamed and others else None
        runner = self._runner(reading.features)

        def gather(examples: range) -> dict[str, Tally]:
            tallies, decoder = self._tallies(), cast(Decoder | None, whole)
            summed = [streamer.moments(example) for example in examples if streamed]
            have_fills = (some.may_hold(tallies[k].fills) for x in summed for k, some in x.items())
            if summed and all(summed) and not any(have_fills):
                decoder = rest
            elif sifter and (found := sifter.read(examples)):
                summed, decoder = [found[0]], Decoder(found[1], others, lookups) if others else None
            else:
                summed = []
            for name, moments in (pair for one in summed for pair in one.items()):
                tallies[name].add_moments(moments, kept[name])
            if decoder is not None:
                _add(decoder, runner, examples, tallies)
            return tallies

        return gather

    def figures(self, name: str, tally: Tally) -> Statistics:
        return tally.figures(self._class_names[name] or range(self.features[name].num_classes))


def _add(
    source: BatchSource, runner: Runner, examples: range, tallies: Mapping[str, Tally]
) -> Mapping[str, Tally]:
    rows = max(1, _BATCH_BYTES // source.example_bytes)
    for first in examples[::rows]:
        numbers = np.arange(first, min(first + rows, examples.stop))
        read = {name: with_strings(values) for name, values in source.read(numbers).items()}
        for name, values in runner.run(read, np.zeros_like(numbers), numbers).items():
            tallies[name].add(values)
    return tallies


def _kept_axes(
    feature: Feature, given: int | Sequence[int] | None, insist: bool
) -> tuple[int, ...]:
    """A scalar has none to keep. Without `insist`, nor has a feature that lacks one of them."""
    shape = feature.whole_shape
    listed = given if isinstance(given, tuple | list) else [] if given is None else [given]
    axes = [whole_number("axis", cast(int, axis), -64) for axis in listed]
    if all(-len(shape) <= axis < len(shape) and shape[axis] for axis in axes):
        return (
            ()
            if feature.dtype.hasobject
            else tuple(sorted({n % len(shape) - len(shape) for n in axes}))
        )
    if insist and shape:
        raise UsageError(
            f"An example of '{feature.name}' has the shape {shape}, with no axis {given} of one "
            "length. Count from 0 without the batch's axis, or from -1."
        )
    return ()
