"""What a builder can tell about its examples before it reads them."""

import enum
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scitfds.formats.parts import Key, Part


class Access(enum.Enum):
    """What reading a split's examples costs. It decides how they get into the shards."""

    STREAM = enum.auto()  # a part can only be run from start to end
    RANGE = enum.auto()  # consecutive examples of a part are cheap
    CACHED = enum.auto()  # any example is, once the page cache holds the sources
    ANY = enum.auto()  # any example is, from the disk too
    SIZED = enum.auto()  # only whole parts are, but the size of each record is known exactly


class Listing(NamedTuple):
    """The examples of a part, in the order in which it yields them.

    Attributes:
        places: A number for each, by which `_parts_for` finds it again.
        sizes: Of their records: exact for `Access.SIZED`, otherwise close. None to take a sample.
    """

    keys: Sequence[Key]
    places: np.ndarray
    sizes: np.ndarray | None = None


# Which of the wanted examples a part yields, in the order in which it does.
Chosen = tuple[np.ndarray, Part]
