"""What the loader needs of a transform."""

import abc
import dataclasses
import functools
import inspect
from collections.abc import Callable, Collection
from typing import ClassVar, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt

from scitfds.errors import UsageError
from scitfds.storage.schema import Feature
from scitfds.support import ragged
from scitfds.support.buffers import BatchBuffers
from scitfds.support.ragged import Ragged, Values
from scitfds.support.types import Listed
from scitfds.transforms.randomness import Source, salt_of

# From here on, one Python call for an example is cheap beside the work on its values.
LARGE_EXAMPLE_BYTES = 64 << 10

# By their draws: what the features that were given a transform together must agree on.
Shared: TypeAlias = dict[int, dict[str, tuple[str, np.ndarray]]]


class Place(NamedTuple):
    """Where a transform stands, when it is planned.

    Attributes:
        name: The feature it was given for.
        dtype: The float type to produce.
        start: Of its random draws.
        leading_axes: Before those of one example: the batch's, and a window's.
        group: Its key in `Shared`, if several features were given it together.
    """

    name: str
    dtype: np.dtype
    start: int
    leading_axes: int
    group: int | None

    def draws(self, purpose: str) -> Source:
        return Source(self.start, salt_of(purpose))


class Context(NamedTuple):
    """What a transform that is not planned is told besides the batch.

    Attributes:
        keys: For each example, the source of its random draws. See `randomness`.
        buffers: Where to get a large output.
    """

    name: str
    keys: np.ndarray
    dtype: np.dtype
    buffers: BatchBuffers


# The rows of an `Affine`'s terms that follow a, b and c. Each is NaN where there is none.
FILL_ROW, MISSING_ROW = 3, 4


class Affine(NamedTuple):
    """(x - a) * b + c. Each column of `terms` is the a, b and c of `run` values, in a cycle."""

    terms: np.ndarray
    run: int


@dataclasses.dataclass(frozen=True)
class Lookup:
    """Transforms inside the read: a table for 8- or 16-bit integers, an `affine`, or both.

    Attributes:
        for_mean: The table for an example with this mean, which matters only if `needs_mean`.
        steps: How many transforms of a list it stands for.
    """

    dtype: np.dtype
    for_mean: Callable[[float], np.ndarray] | None
    needs_mean: bool = False
    affine: Affine | None = None
    steps: int = 1


class Transform:
    """Each is `Fusable` or `Eager`."""

    # Asks for an Image feature's bytes instead of its pixels, when first in line.
    takes_encoded = False
    # Its draws need not fit those of another feature, as a crop's must fit its mask's.
    is_noise = False
    # Does arithmetic on the values, which it must not do on a stored fill value.
    changes_values = False
    # Set by the layer that knows TensorFlow.
    on_tensors: ClassVar[Callable[["Transform", npt.ArrayLike, int], npt.ArrayLike]]

    @property
    def fingerprint(self) -> str:
        """Equal for equal results. Empty unless those follow from one feature's values alone."""
        return ""

    def companions(self, name: str, loaded: Collection[str]) -> list[str]:
        """The other features on whose values it does arithmetic, when it is given for `name`."""
        return []

    def lookup(self, feature: Feature, dtype: np.dtype) -> Lookup | None:
        """The table that fuses this transform into the read, if there is one."""
        return None

    def after(self, first: Lookup, feature: Feature, dtype: np.dtype) -> Lookup | None:
        """Likewise, together with the transform before it."""
        return None

    def __call__(self, values: npt.ArrayLike, seed: int = 0) -> npt.ArrayLike:
        """Applies the transform to a batch in TensorFlow, as in `dataset.map`."""
        return self.on_tensors(values, seed)


class Eager(Transform, abc.ABC):
    """It is called for each batch."""

    @abc.abstractmethod
    def apply(self, values: Values | Listed, context: Context) -> Values | Listed:
        """Its feature's new values."""


@dataclasses.dataclass(frozen=True)
class UserFunction(Eager):
    """A function of one feature's batch."""

    function: Callable[..., npt.ArrayLike]

    @functools.cached_property
    def takes_seed(self) -> bool:
        try:
            parameter = inspect.signature(self.function).parameters.get("seed")
        except (TypeError, ValueError):
            return False
        # One with a default is most likely the integer seed of a stateful op.
        return parameter is not None and parameter.default is inspect.Parameter.empty

    def failure(self, name: str, error: Exception, advice: str) -> UsageError:
        cause = f"{type(error).__name__}: {error}"
        return UsageError(f"The transform of '{name}' failed ({cause}). {advice}")

    def apply(self, values: Values | Listed, context: Context) -> Listed:
        seed = context.keys[:1].view(np.uint32).astype(np.int64)
        listed = ragged.as_lists(values) if isinstance(values, Ragged) else values
        try:
            result = self.function(listed, **{"seed": seed} if self.takes_seed else {})
        except Exception as error:
            advice = "It gets a batch as a NumPy array, or as a list of those if the shape varies."
            raise self.failure(context.name, error, advice) from error
        if isinstance(result, list):
            return result
        if not np.ndim(result):
            raise UsageError(f"The transform of '{context.name}' gave {result!r}. Return a batch.")
        return np.require(result, requirements=["C", "W", "E"])


def check_rows(name: str, rows: int, examples: int) -> None:
    if rows != examples:
        raise UsageError(
            f"A function gave {rows} rows of '{name}' for {examples} examples, so nothing can be "
            "drawn for each. Put it last in its list."
        )
