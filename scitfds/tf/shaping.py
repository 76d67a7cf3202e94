"""From decoded features to what the user asked for: selection, transforms, types, structure."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds

from scitfds.errors import UsageError
from scitfds.loading.naming import matching
from scitfds.loading.options import Options
from scitfds.support import nests
from scitfds.support.nests import KeyPath
from scitfds.tf.leaves import Leaf, leaves_of
from scitfds.tf.transforms.base import Context, Lookup, Transform, UserFunction, seeds_from

_FLOAT_TYPES = (tf.float32, tf.float16, tf.bfloat16)


class Shaper:
    """Knows which leaves a load needs, and finishes each decoded batch."""

    def __init__(self, features: Any, supervised_keys: Any, options: Options) -> None:
        self._options, self._supervised = options, None
        every = leaves_of(features)
        self._paths = [path for leaf in every for path in leaf.output_paths]
        if options.as_supervised:
            if not supervised_keys:
                raise UsageError(
                    "This dataset has no supervised keys. Pass features=[...] and labels=[...]."
                )
            self._supervised = supervised_keys
        self._inputs, self._labels = self._chosen()
        wanted = {*self._inputs, *self._labels}
        self._transforms = self._transforms_by_path(wanted)
        self._dtypes = self._dtypes_by_path()
        self._encoded = {leaf.path for leaf in every if self._stays_encoded(leaf)}
        self.leaves = [
            Leaf(leaf.path, tfds.features.Text()) if leaf.path in self._encoded else leaf
            for leaf in every
            if wanted.intersection(leaf.output_paths)
        ]

    def _chosen(self) -> tuple[list[KeyPath], list[KeyPath]]:
        options = self._options
        if self._supervised:
            inputs, *labels = self._supervised
            chosen = [matching(tf.nest.flatten(keys), self._paths) for keys in (inputs, labels)]
            if options.features is not None:
                given = matching(options.features, self._paths)
                for path in {*chosen[0], *chosen[1]}.difference(given):
                    raise UsageError(
                        f"as_supervised needs '{nests.joined(path)}', which features leaves out. "
                        "Drop features, or use labels=[...] instead of as_supervised."
                    )
            return chosen[0], chosen[1]
        labels = [] if options.labels is None else matching(options.labels, self._paths)
        if options.features is not None:
            return matching(options.features, self._paths), labels
        # The past of a series is a fair input for its future.
        return [p for p in self._paths if options.windows or p not in labels], labels

    def _transforms_by_path(self, wanted: set[KeyPath]) -> dict[KeyPath, list[Transform]]:
        chains: dict[KeyPath, list[Transform]] = {}
        for name, given in (self._options.transforms or {}).items():
            chain = [
                _as_transform(name, one)
                for one in (given if isinstance(given, list | tuple) else [given])
            ]
            paths = [path for path in matching(name, self._paths) if path in wanted]
            if not paths:
                raise UsageError(f"'{name}' has a transform but is not loaded. Add it to features.")
            for path in paths:
                chains.setdefault(path, []).extend(chain)
        return {path: chain for path, chain in chains.items() if chain}

    def _dtypes_by_path(self) -> dict[KeyPath, Any]:
        given = self._options.dtype
        if isinstance(given, Mapping):
            return {
                p: _float_type(d) for name, d in given.items() for p in matching(name, self._paths)
            }
        return {} if given is None else dict.fromkeys(self._inputs, _float_type(given))

    def _stays_encoded(self, leaf: Leaf) -> bool:
        chain = self._transforms.get(leaf.path)
        is_image = isinstance(leaf.feature, tfds.features.Image)
        return bool(chain and chain[0].takes_encoded and is_image and leaf.dtype == np.uint8)

    def lookups(self) -> dict[str, Lookup]:
        """Tables for the features whose first transform can happen inside the read."""
        if self._options.windows:
            return {}
        found = {
            leaf.name: chain[0].lookup(leaf, np.dtype(self._step_type(leaf.path, 0).as_numpy_dtype))
            for leaf in self.leaves
            if (chain := self._transforms.get(leaf.path))
        }
        return {name: lookup for name, lookup in found.items() if lookup}

    def _step_type(self, path: KeyPath, place: int) -> Any:
        """Only the last transform of a chain rounds to half precision."""
        last = place == len(self._transforms[path]) - 1
        return self._dtypes.get(path, tf.float32) if last else tf.float32

    def finish(
        self,
        values: Mapping[KeyPath, Any],
        first_turn: Any,
        rows: Any,
        *,
        fused: Iterable[str] = (),
        allow_python: bool = False,
    ) -> Any:
        """`first_turn` counts the examples that all workers drew before this batch's first."""
        batch = {nests.joined(path): value for path, value in values.items()}
        for path, chain in self._transforms.items():
            name = nests.joined(path)
            for place in range(int(name in fused), len(chain)):
                # The same for every feature, so that an image and its mask get the same crop.
                seed = (self._options.seed + (place << 40)) % 2**63
                context = Context(
                    name,
                    seeds_from(seed, first_turn, rows),
                    self._step_type(path, place),
                    encoded=place == 0 and path in self._encoded,
                    allow_python=allow_python,
                )
                batch |= chain[place].apply(dict(batch), context)
        inputs = {path: self._typed(path, batch) for path in self._inputs}
        labels = {path: self._typed(path, batch, is_label=True) for path in self._labels}
        return self._structured(inputs, labels)

    def _typed(self, path: KeyPath, batch: Mapping[str, Any], is_label: bool = False) -> Any:
        value, dtype = batch[nests.joined(path)], self._dtypes.get(path)
        named = isinstance(self._options.dtype, Mapping)
        if dtype and (named or (not is_label and getattr(value, "dtype", tf.bool).is_floating)):
            value = tf.cast(value, dtype)
        if self._options.padded and isinstance(value, tf.RaggedTensor):
            value = value.to_tensor()
        return value

    def _structured(self, inputs: dict[KeyPath, Any], labels: dict[KeyPath, Any]) -> Any:
        if windows := self._options.windows:
            future = {path: value[:, windows.back :] for path, value in (labels or inputs).items()}
            inputs = {path: value[:, : windows.back] for path, value in inputs.items()}
            if not labels:
                return {"past": nests.nest(inputs), "future": nests.nest(future)}
            labels = future
        if self._supervised:
            sides = (inputs, labels, labels)
            return tuple(map(_looked_up, self._supervised, sides))
        return (nests.nest(inputs), nests.nest(labels)) if labels else nests.nest(inputs)


def _looked_up(keys: Any, values: Mapping[KeyPath, Any]) -> Any:
    tree = nests.nest(values)
    return tf.nest.map_structure(lambda key: tree[key], keys)


def _as_transform(name: str, given: Any) -> Transform:
    if isinstance(given, Transform):
        return given
    if isinstance(given, type) and issubclass(given, Transform):
        raise UsageError(f"The transform of '{name}' is a class. Write {given.__name__}().")
    if not callable(given):
        raise UsageError(f"The transform of '{name}' must be a function. Got {given!r}.")
    return UserFunction(given)


def _float_type(given: Any) -> Any:
    try:
        if tf.as_dtype(given) in _FLOAT_TYPES:
            return tf.as_dtype(given)
    except TypeError:
        pass
    raise UsageError(f"dtype must be float32, float16 or bfloat16. Got {given!r}.")
