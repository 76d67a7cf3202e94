"""Features of one shape, joined along a new last axis."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from scitfds.errors import UsageError
from scitfds.loading.sources.text import with_strings
from scitfds.support import ragged
from scitfds.support.buffers import BatchBuffers
from scitfds.support.ragged import Ragged, Values
from scitfds.support.types import Listed, Shape
from scitfds.transforms.missing import masked

UNEVEN = "'{one}' and '{other}' differ in length in some example, so they cannot be stacked."
INEXACT = (
    "'{member}' has a whole number of 2**53 or more, which a stack of floats would round. Leave it "
    "out of the stack."
)
UNFIT_LIST = (
    "A function gave a list for '{name}' that cannot be stacked, padded or made flat. Return an "
    "array, or a list of arrays of one type and rank."
)
EXACT_BELOW = 2.0**53


@dataclasses.dataclass(frozen=True)
class Stack:
    """
    Attributes:
        fills: By member, the stored numbers that become NaN, for the sake of a transform.
    """

    name: str
    members: Sequence[str]
    fills: Mapping[str, tuple[float, ...]]

    def common_type(self, members: Iterable[tuple[np.dtype, Shape]]) -> np.dtype:
        """One that holds all their values. The shapes are those of one example."""
        dtypes, shapes = zip(*members, strict=True)
        for member, dtype, shape in zip(self.members, dtypes, shapes, strict=True):
            if dtype.hasobject:
                raise UsageError(f"'{member}' is text. Leave it out of the stack '{self.name}'.")
            if shape != shapes[0]:
                raise UsageError(
                    f"'{self.members[0]}' has the shape {shapes[0]} and '{member}' has {shape}, so "
                    f"they cannot both be in the stack '{self.name}'."
                )
        distinct = set(dtypes)
        if len(distinct) == 1:
            return dtypes[0]
        return np.result_type(*(np.float32 if t.name == "bfloat16" else t for t in distinct))

    def of(self, batch: Mapping[str, Values], buffers: BatchBuffers) -> Values:
        members = [self._masked(name, with_strings(batch[name])) for name in self.members]
        dtype = self.common_type((values.dtype, values.shape[1:]) for values in members)
        for name, values in zip(self.members, members, strict=True):
            if not _are_even(members[0], values):
                raise UsageError(UNEVEN.format(one=self.members[0], other=name))
            if may_round(values.dtype, dtype) and _is_huge(ragged.flat(values)):
                raise UsageError(INEXACT.format(member=name))
        arrays = [*map(ragged.flat, members)]
        out = np.stack(arrays, -1, out=buffers.empty((*arrays[0].shape, len(arrays)), dtype))
        return ragged.mapped(lambda _: out, members[0])

    def _masked(self, name: str, values: Values | list[Listed]) -> Values:
        if isinstance(values, list):
            raise UsageError(UNFIT_LIST.format(name=name))
        if name not in self.fills:
            return values
        return ragged.mapped(lambda some: masked(some, self.fills[name]), values)


def may_round(member: np.dtype, common: np.dtype) -> bool:
    return member.kind in "iu" and member.itemsize == 8 and common.kind in "fc"


def _is_huge(integers: np.ndarray) -> bool:
    return max(int(integers.max(initial=0)), -int(integers.min(initial=0))) >= EXACT_BELOW


def _are_even(one: Values, other: Values) -> bool:
    if not (isinstance(one, Ragged) and isinstance(other, Ragged)):
        return not (isinstance(one, Ragged) or isinstance(other, Ragged)) and len(one) == len(other)
    return np.array_equal(one.extents, other.extents) and _are_even(one.values, other.values)
