"""An array of two axes may be a picture, or a table whose rows are the examples."""

import collections
from collections.abc import Sequence

import numpy as np

from scitfds.formats.contents import Array, Contents
from scitfds.planning.choices import Alternative, Ambiguity
from scitfds.planning.propose.proposal import Partition
from scitfds.support.nests import joined

FRAME_SIDE = 64
_FRAME_ASPECT = 4


class FramesOrRows(Ambiguity):
    """Earlier releases took the rows unasked."""


def _sides(array: Array) -> tuple[int, ...]:
    is_colour = array.shape[2:] in ((3,), (4,)) and array.elements[0].dtype == np.uint8
    return array.shape[:2] if is_colour else array.shape


def is_squarish(sides: Sequence[int]) -> bool:
    return max(sides) <= _FRAME_ASPECT * min(sides)


def is_frame(contents: Contents, array: Array) -> bool:
    """Whether it is likely to be one, on its own."""
    sides = _sides(array)
    is_large = min(sides) >= FRAME_SIDE and is_squarish(sides)
    return len(sides) == 2 and (is_large or array.path in contents.marks.images)


def check_not_frames(partitions: Sequence[Partition], main: Array) -> None:
    """Of files with nothing beside `main` that says what its rows are.

    Parts of one table have one width and differ in their rows, and each split may be one part.
    """
    shapes = {a.shape for one in partitions for a in one.arrays if a.name == main.name}
    are_parts = len(shapes) > 1 == len({shape[1:] for shape in shapes})
    files = collections.Counter(partition.split for partition in partitions)
    if len(sides := _sides(main)) != 2 or min(sides) < 2 or are_parts or max(files.values()) < 2:
        return
    ways = [Alternative("a frame a file", {"per": "file"})]
    ways.append(Alternative("the files' rows, end to end", {"per": "row"}))
    cause = f"'{joined(main.name)}' {main.shape} may be one frame in each file, or a table"
    is_likely = is_squarish(sides) or len(shapes) > 1
    raise FramesOrRows(partitions[0].contents.path, cause, ways if is_likely else ways[::-1])
