"""From decoded features to the batches that the user gets, in NumPy."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from scitfds.errors import UsageError
from scitfds.loading.finishing.request import Nest, Request
from scitfds.loading.order.schedule import Draw
from scitfds.storage.origins import ORIGINS
from scitfds.storage.schema import Feature
from scitfds.support import ragged
from scitfds.support.nests import KeyPath
from scitfds.support.ragged import Ragged, Values
from scitfds.support.types import Listed
from scitfds.transforms import lists
from scitfds.transforms.base import UserFunction
from scitfds.transforms.running import Runner

Batch: TypeAlias = "Nest[Listed]"
BatchFunction: TypeAlias = Callable[[Batch, np.random.Generator], Batch]


class Finisher:
    """Knows which features a request needs, and finishes what is read of them."""

    def __init__(self, request: Request, stored: Sequence[Feature]) -> None:
        self._request = request
        self.features = [self._as_read(f) for f in stored if f.path in request.wanted]
        self._by_path = {f.path: f for f in (*self.features, *ORIGINS * bool(request.origins))}
        self.lookups = request.lookups(self.features)
        self._remaining = request.steps(self.lookups)
        self._runner = Runner(self._remaining, request.options.seed, request.leading_axes)
        has_function = any(isinstance(step.transform, UserFunction) for step in self._remaining)
        # Built-in transforms treat each example on its own, so they can take several steps at once.
        self.takes_several_steps = not (has_function or request.options.padded)
        if not has_function and any(step.transform.checks_shape for step in self._remaining):
            self._rehearse()

    def _as_read(self, feature: Feature) -> Feature:
        is_image = feature.encoding == "image" and not feature.sequence
        if is_image and self._request.stays_encoded(feature.path, feature.dtype):
            return feature.undecoded()
        return feature.widened() if self._request.is_masked(feature.path) else feature

    def _rehearse(self) -> None:
        """Has transforms refuse a shape now, and not in the training loop."""
        features = self._by_path.values()
        if all(f.nbytes for f in features if f.name in {step.name for step in self._remaining}):
            ones, leading = np.ones(1, np.int64), (1,) * self._request.leading_axes
            types = (
                self.lookups[f.name].dtype if f.name in self.lookups else f.dtype for f in features
            )
            shapes = ((*leading, *(n or 1 for n in (*f.sequence, *f.shape))) for f in features)
            blank = [
                np.broadcast_to(np.zeros((), t), s) for t, s in zip(types, shapes, strict=True)
            ]
            self.transformed(
                Draw(ones, [0, 1], [0], [0], ones),
                dict(zip((f.name for f in features), blank, strict=True)),
            )

    def transformed(self, draw: Draw, batch: Mapping[str, Values]) -> dict[str, Values | Listed]:
        epochs = np.resize(np.repeat(draw.epochs, np.diff(draw.bounds)), len(draw.examples))
        return self._runner.run(batch, epochs, draw.tickets)

    def batches(self, draw: Draw, decoded: Sequence[Values]) -> list[Batch]:
        """One for each step."""
        named = {f.name: values for f, values in zip(self._by_path.values(), decoded, strict=True)}
        request = self._request
        batch = {
            name: ragged.as_lists(v) if isinstance(v, Ragged) else v
            for name, v in self.transformed(draw, named).items()
        }
        whole = request.structured(functools.partial(self._typed, batch), _in_window)
        if len(draw.epochs) == 1 and draw.bounds[1]:
            return [whole]
        return _cut(whole, list(itertools.starmap(slice, itertools.pairwise(draw.bounds))))

    def _typed(self, batch: Mapping[str, Listed], path: KeyPath, is_label: bool) -> Listed:
        feature, options = self._by_path[path], self._request.options
        values = batch[feature.name]
        if options.padded and isinstance(values, list):
            span = [options.windows.back + options.windows.ahead] if options.windows else []
            shape = [0, *span, *(length or 0 for length in (*feature.sequence, *feature.shape))]
            is_scaled = path in self._request.chains and feature.dtype.kind != "f"
            values = lists.padded(values, np.empty(shape, "f4" if is_scaled else feature.dtype))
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

        return lists.mapped(cast, values)


def _in_window(values: Listed, part: slice) -> Listed:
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
