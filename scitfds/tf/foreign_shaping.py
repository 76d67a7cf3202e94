"""From the lists in other people's records to features. `ExampleColumn.value` is its plain twin."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias, cast

import numpy as np
import numpy.typing as npt
import tensorflow as tf
import tensorflow_datasets as tfds

from scitfds.errors import UsageError
from scitfds.formats.tfrecord.columns import ExampleColumn, below_offset, type_text
from scitfds.formats.tfrecord.layouts import Schema
from scitfds.formats.tfrecord.options import Wanted, parse_type, wanted
from scitfds.loading.finishing.choosing import Nest
from scitfds.loading.finishing.reading import NOTHING_READ, Reading
from scitfds.loading.options import Options
from scitfds.loading.sources.placement import is_one_span
from scitfds.loading.splits.base import Split
from scitfds.storage.schema import Feature
from scitfds.storage.tfrecord.examples import LIST_TYPES
from scitfds.tf.core_steps import CoreSteps
from scitfds.tf.forms import checked
from scitfds.tf.leaves import Leaf
from scitfds.tf.shaping import Shaper, feature_of
from scitfds.tf.transforms.base import Batched

Parser: TypeAlias = Callable[[tf.Tensor], tf.Tensor]
Spec: TypeAlias = "npt.DTypeLike | tf.DType | tf.TensorSpec | tf.io.FixedLenFeature | Parser"


def parse_spec(spec: Mapping[str, Spec]) -> tuple[dict[str, Wanted], dict[str, Parser]]:
    if not isinstance(spec, Mapping):
        raise UsageError("spec must be a dict from a key to its type or to its parser.")
    parsers = {k: v for k, v in spec.items() if callable(v) and not isinstance(v, type)}
    return {k: _wanted(k, v) for k, v in spec.items() if k not in parsers}, parsers


def _wanted(key: str, given: Spec) -> Wanted:
    dtype, shape, default = given, None, None
    if isinstance(given, str):
        return parse_type(key, given)
    if isinstance(given, tf.io.VarLenFeature | tf.io.RaggedFeature):
        dtype, shape = given.dtype, [None]
    elif isinstance(given, tf.TensorSpec | tf.io.FixedLenFeature):
        dtype, shape, default = given.dtype, given.shape, getattr(given, "default_value", None)
    elif isinstance(given, tuple | list) and len(given) == 2:
        dtype, shape = given
    if isinstance(shape, tf.TensorShape):
        shape = None if shape.rank is None else shape.as_list()
    if not isinstance(shape, tuple | list | None):
        raise UsageError(f"The spec of '{key}' must be (dtype, shape). Got {given!r}.")
    dtype = cast(npt.DTypeLike, getattr(dtype, "as_numpy_dtype", dtype))
    return wanted(key, dtype, shape, default.encode() if isinstance(default, str) else default)


class ForeignShaper(Shaper):
    """A `Shaper` whose leaves are the stored keys, from which it first makes the features."""

    def __init__(
        self, schema: Schema, parsers: Mapping[str, Parser], named: Iterable[str], options: Options
    ) -> None:
        self._parsers = parsers
        if unknown := parsers.keys() - schema.columns.keys():
            name, known = min(unknown), ", ".join(schema.columns)
            raise UsageError(f"The spec has a parser for '{name}'. The records have: {known}.")
        if schema.supervised_keys and options.features is None and not options.as_supervised:
            own = dict.fromkeys([*schema.supervised_keys, *named])
            if inputs := [name for name in own if name not in (options.labels or ())]:
                options = dataclasses.replace(options, features=inputs)
        # Only the names matter to the choice of features.
        names = tfds.features.FeaturesDict(dict.fromkeys(schema.columns, np.int64))
        super().__init__(names, schema.supervised_keys, options)
        self._columns = {leaf.name: schema.columns[leaf.name] for leaf in self.leaves}
        self.leaves = [_leaf(key, c) for c in self._columns.values() for key in c.keys]
        for name, column in self._columns.items():
            if options.windows and (name in parsers or _is_counted(column)):
                raise UsageError(
                    f"Windows need features of one shape with no parser or default, unlike "
                    f"'{name}'. Leave it out with features=[...]."
                )

    def divided(self, split: Split) -> tuple[Reading, list[Leaf]]:
        simple = [leaf for leaf in self.leaves if leaf.count and is_one_span(feature_of(leaf))]
        features = [*map(feature_of, simple)]
        lookups = self.request.chained.lookups(f for f in features if f.name not in self._parsers)
        return Reading(features, lookups), [leaf for leaf in self.leaves if leaf not in simple]

    def needs_tensors(self, reading: Reading) -> bool:
        return True

    def finish(
        self,
        values: Mapping[str, Batched],
        first_turn: tf.Tensor,
        rows: tf.Tensor,
        reading: Reading = NOTHING_READ,
        core: CoreSteps | None = None,
    ) -> "Nest[Batched]":
        features: dict[str, Batched] = {}
        for name, column in self._columns.items():
            parts = [_converted(column, key, values[key]) for key in column.keys]
            value = parts[0] if len(parts) == 1 else _stacked(column, parts)
            parser = self._parsers.get(name)
            features[name] = value if parser is None else _parsed(name, parser, value)
        return super().finish(features, first_turn, rows, reading, core)


def plain_features(schema: Schema) -> list[Feature]:
    """The keys that every record has in one shape, as the NumPy core reads them."""
    plain = (c for c in schema.columns.values() if not _is_counted(c))
    return [feature_of(_leaf(key, column)) for column in plain for key in column.keys]


def _is_counted(column: ExampleColumn) -> bool:
    """Read as a flat list of any length, which is then checked here."""
    return column.is_ragged or column.default is not None


def _leaf(key: str, column: ExampleColumn) -> Leaf:
    shape = (None,) if _is_counted(column) else column.shape
    if column.is_raw and not column.is_ragged:
        feature = tfds.features.Tensor(shape=shape, dtype=column.dtype.type, encoding="bytes")
    elif column.is_raw:
        feature = tfds.features.Tensor(shape=shape, dtype=np.uint8, encoding="bytes")
    else:
        stored = LIST_TYPES[column.kind]
        feature = tfds.features.Tensor(
            shape=shape, dtype=np.str_ if stored.hasobject else stored.type
        )
    return Leaf((key,), feature)


def _checked(value: tf.Tensor, holds: tf.Tensor, cause: str) -> tf.Tensor:
    return checked(value, holds, f"A record {cause}.")


def _converted(column: ExampleColumn, key: str, stored: Batched) -> Batched:
    if not _is_counted(column):
        return stored if column.is_raw else _as_wanted(column, key, stored)
    unit = column.unit * (column.dtype.itemsize if column.is_raw else 1)
    counts = stored.row_lengths()
    holds = counts % unit == 0 if column.is_ragged else (counts == 0) | (counts == unit)
    cause = f"has a '{key}' that is not {type_text(column.dtype, column.shape)}"
    flat = _as_wanted(column, key, _checked(stored.values, holds, cause))
    if column.is_ragged:
        rows = tf.reshape(flat, [-1, *column.shape[1:]])
        return tf.RaggedTensor.from_row_lengths(rows, counts // unit, validate=False)
    default = np.broadcast_to(np.array(column.default, column.dtype), (1, *column.shape))  # type: ignore[arg-type]
    choices = tf.concat([default, tf.reshape(flat, [-1, *column.shape])], axis=0)
    present = counts // unit
    return tf.gather(choices, tf.cumsum(present) * present)


def _as_wanted(column: ExampleColumn, key: str, values: Batched) -> Batched:
    if column.dtype.hasobject:
        return values
    dtype = tf.as_dtype(column.dtype)
    if column.is_raw:
        if dtype.size == 1:
            return tf.cast(values, dtype) if dtype.is_bool else tf.bitcast(values, dtype)
        return tf.bitcast(tf.reshape(values, [-1, dtype.size]), dtype)
    if column.offset:
        holds = (values < 0) | (values >= column.offset)
        values = _checked(values, holds, below_offset(column))
        values = tf.where(values < 0, values, values - column.offset)
    if values.dtype == dtype:
        return values
    cast = tf.cast(values, dtype)
    same = tf.cast(cast, values.dtype) == values
    if values.dtype.is_floating and dtype.is_floating:
        same |= tf.math.is_nan(values)
    if dtype.is_unsigned:
        same &= values >= 0
    return _checked(cast, same, f"has a value in '{key}' that does not fit {dtype.name}")


def _stacked(column: ExampleColumn, parts: list[Batched]) -> Batched:
    if not column.is_ragged:
        return tf.stack(parts, axis=-1)
    holds = tf.stack([part.row_splits for part in parts]) == parts[0].row_splits
    cause = f"has lists of different lengths in {', '.join(column.keys)}"
    first = _checked(parts[0].values, holds, cause)
    return parts[0].with_values(tf.stack([first, *(part.values for part in parts[1:])], axis=-1))


def _parsed(name: str, parser: Parser, values: Batched) -> Batched:
    """Applies a user's parser to each example, and stacks the results."""
    stored = tf.TensorSpec(values.shape[1:], values.dtype)
    try:
        traced = tf.function(lambda value: tf.convert_to_tensor(parser(value)))
        one = traced.get_concrete_function(stored)
    except Exception as error:
        cause = str(error).strip().splitlines()[-1:]
        raise UsageError(
            f"The parser of '{name}' failed ({type(error).__name__}: {''.join(cause).strip()}). It "
            "gets one example's stored value as a tensor, and must return one tensor."
        ) from error
    spec = tf.TensorSpec.from_tensor(one.structured_outputs)
    lengths = [length or 0 for length in spec.shape] if spec.shape.rank else []
    rows = values.nrows() if isinstance(values, tf.RaggedTensor) else tf.size(values)
    batch = tf.cond(
        rows > 0,
        lambda: tf.map_fn(one, values, fn_output_signature=tf.TensorSpec(spec.shape, spec.dtype)),
        lambda: tf.zeros([0, *lengths], spec.dtype),
    )
    return tf.ensure_shape(batch, tf.TensorShape([None]).concatenate(spec.shape))
