"""PointNet's blocks of the Stanford indoor scans (S3DIS), with one area held out."""

import dataclasses
import re

import numpy as np
import tensorflow_datasets as tfds

from scitfds import Part
from scitfds.datasets.options import require
from scitfds.datasets.pointnet.archive import LocalCopy
from scitfds.datasets.pointnet.arrays import Array
from scitfds.datasets.pointnet.builder import Groups, PointNetBuilder
from scitfds.errors import SourceError
from scitfds.formats.parts import Field

from .contents import ARCHIVE, CLASSES, COLUMNS, NUM_AREAS, NUM_POINTS, ROOM_LIST

_DESCRIPTION = """
Scans of rooms in six indoor areas (S3DIS), as PointNet prepared them: blocks of 1 m by 1 m with
4096 points each, and one of 13 classes for every point. A point has its position in metres, with x
and y centred on the block; its colour in [0, 1]; and its position divided by the room's extent.
One area is held out as `test`.
"""


@dataclasses.dataclass(eq=False)
class Config(tfds.core.BuilderConfig):
    """Options.

    Attributes:
        test_area: The area, 1 to 6, that becomes `test`. PointNet uses 6; much later work uses 5.
    """

    test_area: int = 6

    def __post_init__(self) -> None:
        valid = type(self.test_area) is int and 1 <= self.test_area <= NUM_AREAS
        require(self, "test_area", valid, "a number from 1 to 6")


class Builder(PointNetBuilder, skip_registration=True):
    name = "s3dis"
    VERSION = tfds.core.Version("1.0.0")
    BUILDER_CONFIGS = [Config(name="default", description="Area 6 is held out.")]
    DESCRIPTION = _DESCRIPTION
    ARCHIVE = ARCHIVE
    ARRAYS = {
        "points": Array("data", "float32", (NUM_POINTS, 9), "Position, colour, place.", COLUMNS),
        "label": Array("label", "uint8", (NUM_POINTS,), "Each point's class.", classes=CLASSES),
    }
    LISTED_FIELDS = {"room": Field(np.dtype(object), doc="Such as Area_1_office_3.")}

    def _splits(self, copy: LocalCopy, groups: Groups) -> dict[str, list[Part]]:
        rooms, areas = _read_rooms(copy, sum(file.rows for file in groups["all"]))
        held_out = np.equal(areas, self.builder_config.test_area)
        splits: dict[str, list[Part]] = {"train": [], "test": []}
        first = 0
        for file in groups["all"]:
            for start, stop in file.blocks:
                in_test = held_out[first + start : first + stop]
                for split, mask in (("train", ~in_test), ("test", in_test)):
                    if rows := (start + np.flatnonzero(mask)).tolist():
                        columns = {"room": [rooms[first + row] for row in rows]}
                        splits[split].append(file.part(rows, columns))
            first += file.rows
        return splits


def _read_rooms(copy: LocalCopy, num_rows: int) -> tuple[list[str], list[int]]:
    """The room and the area of every row."""
    path = copy.shown(ROOM_LIST)
    remedy = "It needs one line for each row of the files in all_files.txt, in that order."
    if ROOM_LIST not in copy:
        raise SourceError(path, "the room list is missing", remedy)
    rooms, areas = copy.lines(ROOM_LIST), []
    for number, room in enumerate(rooms, 1):
        match = re.search(r"(?:^|[/\\])Area_([1-6])_", room)
        if not match:
            cause = f"line {number} is {room[:60]!r}, not a room of Area_1 to Area_6"
            raise SourceError(path, cause, remedy)
        areas.append(int(match[1]))
    if len(rooms) != num_rows:
        cause = f"it has {len(rooms)} lines, but the HDF5 files have {num_rows} rows"
        raise SourceError(path, cause, remedy)
    return rooms, areas
