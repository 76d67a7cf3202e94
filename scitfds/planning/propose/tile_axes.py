"""What --tile and --overlap mean for the features at hand: along which axes, and in what steps."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scitfds.errors import UsageError
from scitfds.formats.contents import Array
from scitfds.planning import names
from scitfds.planning.choices import Choices
from scitfds.planning.propose.ambiguities import RECORD_AXIS, SPACE_AXIS
from scitfds.planning.propose.metadata import TINY
from scitfds.support.boxes import Box, Extents, Placing, Wording, box_axes

_WORDING = Wording(
    noun="tile",
    name_axes="Give each length with its axis, as in --tile y=64 x=64 or --tile 0=64 1=64. If "
    "the whole file is to be cut, add --per file.",
    leave_out="Leave one out with --skip, or convert them apart.",
    too_large="Nothing is padded, so choose a smaller --tile.",
)


class Cut(NamedTuple):
    """Its axes are in the order of the largest feature's.

    Attributes:
        placings, lengths: As in a `Box`.
        names: Of the axes, or "".
    """

    placings: dict[str, Placing]
    lengths: np.ndarray
    names: tuple[str, ...]
    shape: tuple[int, ...]
    stride: tuple[int, ...]


def cut_of(features: Mapping[str, Extents], choices: Choices) -> Cut:
    box, given = _box(_without_broadcast_names(features), choices)
    lead, own = next(iter(box.placings.items()))
    axes = [axis or 0 for axis in own]
    overlap = _overlap(choices.overlap, features[lead], axes)
    if any(shared >= length for shared, length in zip(overlap, given, strict=True)):
        raise UsageError(
            f"An overlap of {tuple(overlap)} leaves no step between tiles of {tuple(given)}. "
            "Make --overlap smaller than --tile along each axis."
        )
    order = np.argsort(axes).tolist()
    return Cut(
        placings={name: tuple(some[n] for n in order) for name, some in box.placings.items()},
        lengths=box.lengths[:, order],
        names=tuple(features[lead].name_of(axes[n]) for n in order),
        shape=tuple(given[n] for n in order),
        stride=tuple(given[n] - overlap[n] for n in order),
    )


def is_one_volume(arrays: Sequence[Array], choices: Choices) -> bool:
    """True if tiles are to be cut from a file's arrays as they are, and not from their rows."""
    if not choices.tile or choices.per or choices.row_options or choices.steps:
        return False
    main, cut = max(arrays, key=lambda array: array.size), set[int | None]()
    if main.ndim <= len(choices.tile):
        return True
    with contextlib.suppress(UsageError):
        box, _ = _box({"": Extents(np.array([main.shape]), main.dims)}, choices)
        cut.update(box.placings[""])
    of_rows = {n for n, dim in enumerate(main.dimensions) if RECORD_AXIS.fullmatch(dim)}
    if of_rows := of_rows or set(main.unlimited if any(main.dimensions) else ()):
        return of_rows <= cut
    # A mask has no channels.
    has_mask = main.shape[0] <= TINY and any(array.shape == main.shape[1:] for array in arrays)
    has_mask = has_mask and not any(array.shape == main.shape[:1] for array in arrays)
    is_space = bool(SPACE_AXIS.fullmatch(main.dimension(0)))
    # Numbered axes are those of one row, unless a row lacks them.
    if isinstance(choices.tile, dict) and all(map(str.isdecimal, choices.tile)):
        return has_mask or is_space or main.ndim - 1 in map(int, choices.tile)
    return has_mask or is_space or 0 in cut


def _box(features: Mapping[str, Extents], choices: Choices) -> tuple[Box, list[int]]:
    if isinstance(choices.tile, list):
        return box_axes(features, choices.tile, None, _WORDING), choices.tile
    known = [name for one in features.values() for name in one.names]
    shape, axes = [*choices.tile.values()], [_axis(word, known) for word in choices.tile]
    return box_axes(features, shape, axes, _WORDING), shape


def _axis(word: str, known: Sequence[str]) -> int | str:
    alike = {name for name in known if name.lower() == word.lower()}
    if word.removeprefix("-").isdecimal() and not alike:
        return int(word)
    return alike.pop() if len(alike) == 1 else word


def _overlap(given: list[int] | dict[str, int], lead: Extents, axes: Sequence[int]) -> list[int]:
    if isinstance(given, list):
        if len(given) not in (0, 1, len(axes)):
            raise UsageError(
                f"--overlap has {len(given)} numbers, and --tile has {len(axes)}. Give one "
                "number, or one for each axis."
            )
        return np.broadcast_to(given or 0, len(axes)).tolist()
    places: dict[int | str, int] = {}
    for place, axis in enumerate(axes):
        places |= dict.fromkeys([axis, axis - lead.rank, lead.name_of(axis) or axis], place)
    found = [0] * len(axes)
    for word, length in given.items():
        if (named := _axis(word, lead.names)) not in places:
            known = names.listed(lead.name_of(axis) or str(axis) for axis in axes)
            raise UsageError(f"--overlap names '{word}', but the tiles lie along {known}.")
        found[places[named]] = length
    return found


def _without_broadcast_names(features: Mapping[str, Extents]) -> dict[str, Extents]:
    """An axis of length 1 that is longer in others goes with each tile, as OME's labels have it."""

    def are_long(one: Extents) -> list[bool]:
        return [bool((one.lengths[:, axis] > 1).any()) for axis in range(len(one.names))]

    pairs = {k: [*zip(one.names, are_long(one), strict=True)] for k, one in features.items()}
    long = {name for some in pairs.values() for name, is_long in some if name and is_long}
    return {
        key: features[key]._replace(
            names=[
                f"one {name}" if name in long and not is_long else name for name, is_long in some
            ]
        )
        for key, some in pairs.items()
    }
