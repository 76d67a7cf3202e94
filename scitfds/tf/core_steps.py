"""Built-in transforms on tensors, run by the NumPy core, so that they draw as in `batches`."""

import itertools
from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np
import tensorflow as tf

from scitfds.errors import UsageError
from scitfds.loading.order.schedule import NO_DRAW
from scitfds.support.ragged import Values
from scitfds.tf import crossing
from scitfds.tf.python_op import python_op
from scitfds.tf.transforms.base import Batched
from scitfds.transforms.running import Runner, Shared, Step


class CoreSteps:
    """For one batch, whose runs of built-in transforms may have users' functions between them."""

    def __init__(self, epochs: tf.Tensor, tickets: tf.Tensor, seed: int, leading_axes: int) -> None:
        self._drawn, self._settings = (epochs, tickets), (seed, leading_axes)
        # What one op has noted for the next, under a number that travels with the batch.
        self._notes, self._numbers = dict[int, Shared](), itertools.count()
        self._number = tf.constant(-1, tf.int64)

    def run(
        self, steps: Sequence[Step], batch: Mapping[str, Batched], is_last: bool
    ) -> dict[str, Batched]:
        """Returns the features that they change."""
        runner = Runner(steps, *self._settings)
        given = {name: x for name, x in batch.items() if tf.is_tensor(x) and x.shape.rank}
        if unknown := {step.name for step in steps} - given.keys():
            raise UsageError(
                f"A function leaves '{min(unknown)}' with no known shape, which the next "
                "transform needs. End it with tf.ensure_shape."
            )
        like = {name: crossing.no_examples_of(x) for name, x in given.items()}
        specs = {
            name: _spec(cast(Values, values), given[name])
            for name, values in sorted(runner.run(like, NO_DRAW.tickets, NO_DRAW.tickets).items())
            if values is not like[name]
        }
        forms = {name: (tuple(x.shape), getattr(x, "ragged_rank", 0)) for name, x in given.items()}
        notes, numbers = self._notes, self._numbers

        def run(number: np.ndarray, *arrays: np.ndarray) -> list[np.ndarray]:
            epochs, tickets, *rest = arrays
            parts, shared = iter(rest), notes.pop(int(number), {})
            values = {name: crossing.of_arrays(*form, parts) for name, form in forms.items()}
            done = runner.run(values, epochs, tickets, shared)
            own = next(numbers)
            if shared and not is_last:
                notes[own] = shared
            found = (x for name in specs for x in crossing.as_arrays(cast(Values, done[name])))
            return [np.array(own, np.int64), *found]

        inputs = tf.nest.flatten([*given.values()], expand_composites=True)
        dtypes = [tf.int64, *(part.dtype for part in crossing.parts_of(specs))]
        self._number, *parts = python_op(run, [self._number, *self._drawn, *inputs], dtypes)
        return cast(dict[str, Batched], crossing.as_tensors(specs, parts))


def _spec(like: Values, given: Batched) -> tf.TypeSpec:
    """A tensor stays one, even if some of its lengths are not known."""
    spec = crossing.spec_of(like)
    return spec if isinstance(given, tf.RaggedTensor) else tf.TensorSpec(spec.shape, spec.dtype)
