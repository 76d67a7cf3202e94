"""From what is read to the batches that the user gets, in NumPy."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias, cast

import numpy as np

from scitfds.errors import UsageError
from scitfds.loading.feed import Feed
from scitfds.loading.finishing.choosing import Nest
from scitfds.loading.finishing.forms import Apart, Padder, Room, flattened
from scitfds.loading.finishing.reading import Reading
from scitfds.loading.finishing.request import Request
from scitfds.loading.order.schedule import NO_DRAW, Draw
from scitfds.loading.sources.base import Read
from scitfds.loading.sources.stacking import UNFIT_LIST
from scitfds.loading.sources.text import with_strings
from scitfds.support import nests, ragged, regions
from scitfds.support.buffers import BatchBuffers
from scitfds.support.nests import KeyPath
from scitfds.support.ragged import Ragged, Values
from scitfds.support.types import Listed, Region
from scitfds.transforms.converting import as_type
from scitfds.transforms.running import Runner, Shared

Batch: TypeAlias = "Nest[Listed]"
BatchFunction: TypeAlias = Callable[[Batch, np.random.Generator], Batch]
# One entry of the batches of some steps. A list is a user's own, and is no `Ragged`.
Entry: TypeAlias = Values | Apart | list[Listed]
# It is told which part of each window is wanted, or None for whole examples.
Reader: TypeAlias = Callable[[int | None], Read]


class Finisher:
    """Does what the read has left of a request. Several threads use it at once."""

    def __init__(self, request: Request, reading: Reading, feed: Feed) -> None:
        like = feed.blank()
        self._request, steps = request, reading.steps(request)
        self._before, self._after = (
            Runner(some, request.options.seed, request.leading_axes) for some in steps
        )
        self._stacks = [stack for stack in request.chained.stacks if stack not in reading.stacks]
        self._has_work = not reading.is_final
        self._reads_apart, self._buffers = reading.is_final and bool(feed.parts), BatchBuffers()
        self._joined = {path: nests.joined(path) for path in request.chosen.wanted}
        self._forms = functools.cache(functools.partial(_form, request))
        # Built-in transforms treat each example on its own, so they can take several steps at once.
        self.takes_several_steps = not steps.has_function
        if not steps.has_function:  # a shape or a form is refused now, not in the training loop
            fixed = {k for k, x in like.items() if not isinstance(with_strings(x), Ragged)}
            request.check_pads({path for path, name in self._joined.items() if name in fixed})
            self.formed(NO_DRAW, lambda _: like)

    def transformed(self, draw: Draw, read: Read) -> Mapping[str, Values | Listed]:
        batch: Mapping[str, Values | Listed] = {k: with_strings(v) for k, v in read.items()}
        if not self._has_work:
            return batch
        drawn, shared = (draw.example_epochs, draw.tickets), cast(Shared, {})
        if self._before.steps:
            batch = self._before.run(cast(Read, batch), *drawn, shared)
        if self._stacks:
            stacks = {s.name: s.of(cast(Read, batch), self._buffers) for s in self._stacks}
            batch = self._request.chosen.after_stacks(batch, stacks)
        return self._after.run(cast(Read, batch), *drawn, shared) if self._after.steps else batch

    def formed(self, draw: Draw, read: Reader, room: Room | None = None) -> "Nest[Entry]":
        """The batches of all the steps as one."""
        parts, allowed = self._request.chosen.parts, room or Room()
        if self._reads_apart:  # which saves cutting a copy
            each, parts = [self.transformed(draw, read(part)) for part in range(len(parts))], []
        else:
            each = [self.transformed(draw, read(None))] * 2

        def entries(path: KeyPath, is_label: bool, part: int) -> Mapping[KeyPath, Entry]:
            values = each[part][self._joined[path]]
            if parts and self._request.chosen.has_time(path):
                values = self._in_window(values, parts[part])
            if self._request.options.dtype is not None:
                values = self._typed(path, is_label, values)
            if isinstance(values, list) and self._request.pad_of(path):
                is_numbers = values and all(isinstance(one, np.number) for one in values)
                values = np.array(values) if is_numbers else values
            if isinstance(values, list) and any(map(_has_axes, values)) and self._forms(path):
                raise UsageError(UNFIT_LIST.format(name=self._joined[path]))
            if not isinstance(values, Ragged) or (form := self._forms(path)) is None:
                return {path: values}
            # A user's function has one step, and may change the number of its rows.
            is_own = draw.bounds[-1] and not self.takes_several_steps
            bounds = [0, len(values)] if is_own else draw.bounds
            return dict(zip(form[0], form[1](values, bounds, allowed), strict=True))

        return self._request.chosen.structured(entries)

    def batches(self, draw: Draw, read: Reader, room: Room) -> list[Batch]:
        """One for each step."""
        return _each_step(self.formed(draw, read, room), _cutter(draw.bounds))

    def _in_window(self, values: Values | Listed, part: slice) -> Values | Listed:
        if isinstance(values, list):
            return [window[part] for window in values]
        if isinstance(values, Ragged):
            region = Region((0,), np.full((len(values), 1), part.start), (part.stop - part.start,))
            return regions.cut(values, region, self._buffers)
        return np.ascontiguousarray(values[:, part])

    def _typed(self, path: KeyPath, is_label: bool, values: Values | Listed) -> Values | Listed:
        if isinstance(values, list):
            return [cast(Listed, self._typed(path, is_label, one)) for one in values]
        dtype = self._request.final_type(path, is_label, values.dtype)
        if dtype is None or dtype == values.dtype:
            return values
        return ragged.mapped(lambda array: as_type(array, dtype), values)


def _form(
    request: Request, path: KeyPath
) -> tuple[list[KeyPath], Callable[[Ragged, Sequence[int], Room], Sequence[Entry]]] | None:
    """For a feature of varying shape: its entries in a batch, and what makes them."""
    name, pad, beside = nests.joined(path), request.pad_of(path), request.beside(path)
    paths = [path] if beside is None else [path, beside]
    if pad is not None:
        return paths, Padder(name, pad, beside is not None)
    return None if beside is None else (paths, functools.partial(flattened, name))


def _has_axes(entry: object) -> bool:
    return isinstance(entry, list | tuple) or bool(getattr(entry, "ndim", 0))


def _cutter(bounds: Sequence[int]) -> Callable[[Listed], Sequence[Listed]]:
    """What cuts the rows of several steps apart."""
    steps, rows = len(bounds) - 1, bounds[1]
    is_even = rows and bounds == [*range(0, steps * rows + 1, rows)]

    def cut(values: Listed) -> Sequence[Listed]:
        if is_even and steps == 1:
            return [values]
        if is_even and isinstance(values, np.ndarray):
            return [*values.reshape(steps, rows, *values.shape[1:])]
        return [values[start:stop] for start, stop in itertools.pairwise(bounds)]

    return cut


def _each_step(whole: "Nest[Entry]", cut: Callable[[Listed], Sequence[Listed]]) -> list[Batch]:
    if isinstance(whole, dict):
        columns = [_each_step(child, cut) for child in whole.values()]
        rows = zip(*columns, strict=True) if columns else [() for _ in cut([])]
        return [*map(dict, map(zip, itertools.repeat(whole), rows))]
    if isinstance(whole, tuple):
        return list(zip(*(_each_step(child, cut) for child in whole), strict=True))
    if isinstance(whole, Apart):
        return [*whole.arrays]
    return [*cut(ragged.as_lists(whole) if isinstance(whole, Ragged) else cast(Listed, whole))]
