"""The dataset that `load` returns. The plain way to loop over it is TensorFlow's own iterator."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import TypeAlias

import tensorflow as tf

from scitfds.loading.finishing.choosing import Nest

# From a batch's tensors, in TensorFlow's order.
Packer: TypeAlias = "Callable[[Sequence[tf.Tensor]], Nest[tf.Tensor]]"


class Loaded(tf.data.Dataset):
    def __init__(self, dataset: tf.data.Dataset, length: Callable[[], int] | None) -> None:
        """`length` answers `len()`, if the cardinality does not."""
        self._dataset, self._length = dataset, length
        super().__init__(tf.data.experimental.to_variant(dataset))

    def _inputs(self) -> list[tf.data.Dataset]:
        return [self._dataset]

    @property
    def element_spec(self) -> object:
        return self._dataset.element_spec

    def __len__(self) -> int:
        return self._length() if self._length else super().__len__()

    def __iter__(self) -> tf.data.Iterator:
        iterator = super().__iter__()
        is_eager = tf.executing_eagerly() and tf.config.experimental.get_synchronous_execution()
        if is_eager and _is_plain(self.element_spec):
            iterator.__class__ = _quick(iterator.__class__)
            iterator.next_eagerly = _fetcher(iterator)
        return iterator


@functools.cache
def _quick(stock: type) -> type:
    """The stock `next` works out the batch's structure each time, which costs more than a batch."""

    class QuickIterator(stock):
        def __next__(self) -> "Nest[tf.Tensor]":
            return self.next_eagerly() if tf.executing_eagerly() else super().__next__()

    return QuickIterator


def _fetcher(iterator: tf.data.Iterator) -> "Callable[[], Nest[tf.Tensor]]":
    (resource,) = tf.nest.flatten(iterator, expand_composites=True)
    specs = tf.nest.flatten(iterator.element_spec)
    types = [spec.dtype.as_datatype_enum for spec in specs]
    shapes = [None if spec.shape.rank is None else spec.shape.as_list() for spec in specs]
    pack = _packer(tf.nest.pack_sequence_as(iterator.element_spec, [*range(len(specs))]))

    def fetch() -> "Nest[tf.Tensor]":
        try:
            return pack(
                tf.raw_ops.IteratorGetNext(
                    iterator=resource, output_types=types, output_shapes=shapes
                )
            )
        except tf.errors.OutOfRangeError:
            raise StopIteration from None

    return fetch


def _is_plain(spec: object) -> bool:
    if type(spec) in (dict, tuple):
        return all(map(_is_plain, spec.values() if isinstance(spec, dict) else spec))  # type: ignore[call-overload]
    return isinstance(spec, tf.TensorSpec)


def _packer(places: "Nest[int]") -> Packer:
    if isinstance(places, int):
        return operator.itemgetter(places)
    if isinstance(places, tuple):
        children = [*map(_packer, places)]
        return lambda tensors: tuple(child(tensors) for child in children)
    named = [(name, _packer(child)) for name, child in places.items()]
    return lambda tensors: {name: child(tensors) for name, child in named}
