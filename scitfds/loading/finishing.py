"""From decoded features to the batches that the user gets, in NumPy."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from scitfds.errors import UsageError
from scitfds.loading.order import Draw
from scitfds.loading.request import Nest, Request
from scitfds.storage.schema import Feature
from scitfds.support import nests, ragged
from scitfds.support.buffers import BatchBuffers
from scitfds.support.nests import KeyPath
from scitfds.support.types import Values
from scitfds.transforms import randomness
from scitfds.transforms.base import Context, UserFunction

Batch: TypeAlias = "Nest[Values]"
BatchFunction: TypeAlias = Callable[[Batch, np.random.Generator], Batch]


class Finisher:
    """Knows which features a request needs, and finishes what is read of them."""

    def __init__(self, request: Request, stored: Sequence[Feature]) -> None:
        self._request = request
        self.features = [
            f.undecoded()
            if f.encoding == "image" and not f.sequence and request.stays_encoded(f.path, f.dtype)
            else f
            for f in stored
            if f.path in request.wanted
        ]
        for feature in self.features:
            if feature.encoding is None:
                raise UsageError(
                    f"Feature '{feature.name}' needs its own TFDS class to decode it. Leave it out "
                    "with features=[...], or use scitfds.load."
                )
        self._by_path = {feature.path: feature for feature in self.features}
        self.lookups = request.lookups(self.features)
        self._remaining = request.steps(self.lookups)
        self._buffers = BatchBuffers(spare=3)
        has_function = any(isinstance(one, UserFunction) for *_, one in self._remaining)
        # Built-in transforms treat each example on its own, so they can take several steps at once.
        self.takes_several_steps = not (has_function or request.options.padded)

    def batches(self, draw: Draw, decoded: Sequence[Values]) -> list[Batch]:
        """One for each step."""
        request = self._request
        batch = {f.name: values for f, values in zip(self.features, decoded, strict=True)}
        for path, place, transform in self._remaining:
            # The same for every feature, so that an image and its mask get the same crop.
            epochs = np.resize(np.repeat(draw.epochs, np.diff(draw.bounds)), len(draw.examples))
            keys = randomness.example_keys(request.options.seed, place, epochs, draw.examples)
            context = Context(
                nests.joined(path), keys, request.step_type(path, place), self._buffers
            )
            batch |= transform.apply(batch, context)
        whole = request.structured(functools.partial(self._typed, batch), _in_window)
        if len(draw.epochs) == 1 and draw.bounds[1]:
            return [whole]
        return _cut(whole, list(itertools.starmap(slice, itertools.pairwise(draw.bounds))))

    def _typed(self, batch: Mapping[str, Values], path: KeyPath, is_label: bool) -> Values:
        feature, options = self._by_path[path], self._request.options
        values = batch[feature.name]
        if options.padded and isinstance(values, list):
            span = [options.windows.back + options.windows.ahead] if options.windows else []
            shape = [0, *span, *(length or 0 for length in (*feature.sequence, *feature.shape))]
            is_scaled = path in self._request.chains and feature.dtype.kind != "f"
            values = ragged.padded(values, np.empty(shape, "f4" if is_scaled else feature.dtype))
        if options.dtype is None:
            return values

        def cast(array: np.ndarray) -> np.ndarray:
            is_float = array.dtype.kind == "f" or array.dtype.name == "bfloat16"
            dtype = self._request.final_type(path, is_label, is_float)
            if dtype is not None and array.dtype.hasobject:
                raise UsageError(
                    f"'{feature.name}' is text, so it cannot be {dtype}. Drop its dtype."
                )
            return array if dtype is None else array.astype(dtype, copy=False)

        return ragged.mapped(cast, values)


def _in_window(values: Values, part: slice) -> Values:
    if isinstance(values, list):
        return [window[part] for window in values]
    return np.ascontiguousarray(values[:, part])


def _cut(whole: Batch, cuts: list[slice]) -> list[Batch]:
    if isinstance(whole, Mapping):
        columns = [_cut(child, cuts) for child in whole.values()]
        rows = zip(*columns, strict=True) if columns else [()] * len(cuts)
        return [dict(zip(whole, row, strict=True)) for row in rows]
    if isinstance(whole, tuple):
        return list(zip(*(_cut(child, cuts) for child in whole), strict=True))
    return list(map(whole.__getitem__, cuts))
