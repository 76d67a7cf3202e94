"""What the loader needs of a transform."""

import abc
import dataclasses
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from scitfds.errors import UsageError

if TYPE_CHECKING:
    from scitfds.tf.leaves import Leaf

# From here on, one Python call for an example is cheap beside the work on its values.
LARGE_EXAMPLE_BYTES = 64 << 10


@dataclasses.dataclass(frozen=True)
class Context:
    """What a transform is told besides the batch.

    Attributes:
        name: The feature it was given for.
        seeds: int64 of shape (rows, 2): a stateless seed for each example. They follow from the
            seed, the epoch and the example's turn in it, however many workers there are.
        dtype: The TensorFlow float type to produce.
        encoded: The feature holds undecoded image bytes, as `takes_encoded` asked.
        allow_python: False where the pipeline must stay a pure graph.
    """

    name: str
    seeds: Any
    dtype: Any
    encoded: bool = False
    allow_python: bool = False


@dataclasses.dataclass(frozen=True)
class Lookup:
    """A transform of 8- or 16-bit integers as a table, indexed by their bits.

    Attributes:
        table: Given a function that computes the example's mean, returns the table.
    """

    dtype: np.dtype
    table: Callable[[Callable[[], float]], np.ndarray]


class Transform(abc.ABC):
    # Asks for an Image feature's bytes instead of its pixels, when first in line.
    takes_encoded = False

    @abc.abstractmethod
    def apply(self, batch: dict[str, Any], context: Context) -> dict[str, Any]:
        """Returns the features it changes, by name. `batch` has every decoded feature."""

    def lookup(self, leaf: "Leaf", dtype: np.dtype) -> Lookup | None:
        """The table that fuses this transform into the read, if there is one."""
        return None

    def __call__(self, values: Any, seed: int = 0) -> Any:
        """Applies the transform to a batch outside the loader, as in `dataset.map`."""
        import tensorflow as tf

        ragged = isinstance(values, tf.RaggedTensor)
        values = values if ragged else tf.convert_to_tensor(values)
        seeds = seeds_from(seed, 0, values.nrows() if ragged else tf.shape(values)[0])
        context = Context("values", seeds, tf.float32, encoded=values.dtype == tf.string)
        return self.apply({"values": values}, context)["values"]


def seeds_from(seed: int, first: Any, rows: Any) -> Any:
    import tensorflow as tf

    turns = first + tf.range(tf.cast(rows, tf.int64))
    return tf.stack([tf.zeros_like(turns) + tf.cast(seed, tf.int64), turns], axis=1)


@dataclasses.dataclass(frozen=True)
class UserFunction(Transform):
    """A function of one feature's batch. It gets a stateless `seed` if it has that parameter."""

    function: Callable[..., Any]

    def apply(self, batch: dict[str, Any], context: Context) -> dict[str, Any]:
        import tensorflow as tf

        extra = {}
        if _takes_seed(self.function):
            extra["seed"] = tf.pad(context.seeds, [[0, 1], [0, 0]])[0]  # the batch may be empty
        try:
            return {context.name: self.function(batch[context.name], **extra)}
        except Exception as error:
            raise UsageError(
                f"The transform of '{context.name}' failed ({type(error).__name__}: {error}). It "
                "gets a batch as a tensor, so use TensorFlow ops, or wrap it in tf.numpy_function."
            ) from error


def _takes_seed(function: Callable[..., Any]) -> bool:
    try:
        parameter = inspect.signature(function).parameters.get("seed")
    except (TypeError, ValueError):
        return False
    # One with a default is most likely the integer seed of a stateful op.
    return parameter is not None and parameter.default is inspect.Parameter.empty
