"""What the reader of one kind of source hands to the planner."""

import dataclasses
from typing import Any

from scitfds.formats.tables import Table
from scitfds.support import nests


@dataclasses.dataclass(frozen=True)
class Piece:
    """
    Attributes:
        label: Its file, and its place there if the file has several pieces.
        series: Tells apart pieces of one file that do not continue each other.
    """

    label: str
    split: str
    table: Table
    series: str = ""


@dataclasses.dataclass
class Draft:
    """
    Attributes:
        example: What one example is, in words.
        metadata: By the label of the file or member that it came from.
        skipped: The reason for each array or column that the user did not leave out.
        left_out: Those that the user did.
        tags: Features that only say where an example came from.
    """

    example: str = ""
    pieces: list[Piece] = dataclasses.field(default_factory=list)
    metadata: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)
    notices: list[str] = dataclasses.field(default_factory=list)
    skipped: dict[str, str] = dataclasses.field(default_factory=dict)
    left_out: dict[str, None] = dataclasses.field(default_factory=dict)
    tags: list[nests.KeyPath] = dataclasses.field(default_factory=list)
