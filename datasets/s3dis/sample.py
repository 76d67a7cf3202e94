"""Synthetic blocks in the layout of PointNet's S3DIS archive: corners of rooms made of boxes."""

from pathlib import Path

import numpy as np

from scitfds.datasets.pointnet import samples
from scitfds.support.console import progress

from .contents import ARCHIVE, CLASSES, NUM_AREAS, NUM_POINTS, ROOM_LIST

_ROWS_PER_FILE = 1000
_BLOCKS_PER_ROOM = 4
_ROOM = np.array([4.0, 4.0, 2.6])
_ROOM_KINDS = ("office", "conferenceRoom", "lounge")

Box = samples.Solid  # with a class in place of its kind


def _legs(name: str, x: float, y: float, height: float) -> list[Box]:
    corners = [(-x, -y), (-x, y), (x, -y), (x, y)]
    return [(name, (*corner, height / 2), (0.04, 0.04, height)) for corner in corners]


_SHELL: list[Box] = [("floor", (0, 0, 0), (1, 1, 0)), ("ceiling", (0, 0, 2.6), (1, 1, 0))]
_WALL: Box = ("wall", (0, 0.5, 1.3), (1, 0, 2.6))
_ON_WALL: list[Box] = [
    ("window", (0, 0.48, 1.7), (0.7, 0.02, 0.9)),
    ("board", (0, 0.47, 1.6), (0.8, 0.03, 0.6)),
    ("beam", (0, 0.38, 2.45), (1, 0.24, 0.3)),
]
_FURNITURE: list[list[Box]] = [
    [
        ("table", (0, 0, 0.74), (0.9, 0.7, 0.04)),
        *_legs("table", 0.4, 0.3, 0.72),
        ("clutter", (0.15, 0.1, 0.88), (0.3, 0.2, 0.24)),
    ],
    [
        ("chair", (0, 0, 0.45), (0.46, 0.46, 0.05)),
        ("chair", (0, 0.21, 0.72), (0.46, 0.04, 0.5)),
        *_legs("chair", 0.2, 0.2, 0.43),
    ],
    [("sofa", (0, 0, 0.22), (0.96, 0.7, 0.44)), ("sofa", (0, 0.3, 0.62), (0.96, 0.2, 0.4))],
    [("bookcase", (0, 0.3, 0.1 + 0.35 * shelf), (0.8, 0.32, 0.03)) for shelf in range(4)]
    + [("bookcase", (x, 0.3, 0.58), (0.03, 0.32, 1.16)) for x in (-0.4, 0.4)],
    [("column", (-0.25, 0.25, 1.3), (0.35, 0.35, 2.6))],
    [("door", (0.47, 0, 1.0), (0.05, 0.85, 2.0))],
]
_COLOURS = np.array(
    [
        *([235, 235, 228], [150, 130, 105], [205, 200, 185], [170, 165, 160], [185, 180, 175]),
        *([130, 180, 220], [130, 85, 50], [190, 145, 90], [60, 70, 130], [150, 50, 55]),
        *([105, 70, 40], [245, 250, 250], [70, 130, 80]),
    ]
)


def write_sample(out: Path, *, count: int = 48, seed: int = 0) -> None:
    """Writes `count` blocks, shared evenly among the six areas."""
    folder = out / ARCHIVE.folder
    folder.mkdir(parents=True, exist_ok=True)
    list_name, pattern = ARCHIVE.lists["all"]

    def block(row: int) -> dict[str, np.ndarray]:
        bar.update()
        return _block(row, seed)

    with progress("Furnishing", count, "blocks") as bar:
        names = samples.write_files(folder, pattern, range(count), _ROWS_PER_FILE, block)
    samples.write_lines(folder / list_name, (f"{folder.name}/{name}" for name in names))
    samples.write_lines(folder / ROOM_LIST, (_room(row, count) for row in range(count)))


def _room(row: int, count: int) -> str:
    # However few rows there are, the first is in area 1 and the last in area 6.
    area = 1 + row * NUM_AREAS // count if row < count - 1 or not row else NUM_AREAS
    room = row // _BLOCKS_PER_ROOM
    return f"Area_{area}_{_ROOM_KINDS[room % len(_ROOM_KINDS)]}_{room + 1}"


def _block(row: int, seed: int) -> dict[str, np.ndarray]:
    rng = np.random.default_rng([seed, row])
    boxes = [*_SHELL, *_FURNITURE[row % len(_FURNITURE)]]
    if rng.random() < 0.75:
        boxes += [_WALL, _ON_WALL[rng.integers(len(_ON_WALL))]]
    counts = samples.share_by_area(rng, NUM_POINTS, boxes)
    faces = [samples.on_box(rng, n, *box[1:])[0] for n, box in zip(counts, boxes, strict=True)]
    xyz = np.concatenate(faces)
    label = np.repeat([CLASSES.index(name) for name, _, _ in boxes], counts)
    for _ in range(rng.integers(4)):
        xyz[:, :2] = xyz[:, 1::-1] * (-1, 1)
    # The scans are in whole millimetres and 8-bit colours, which is why they compress.
    xyz = np.clip(xyz + rng.normal(0, 0.003, xyz.shape), (-0.5, -0.5, 0), (0.5, 0.5, 2.6)).round(3)
    colour = np.clip(_COLOURS[label] + rng.normal(0, 6, xyz.shape), 0, 255).round() / 255
    in_room = (xyz + np.append(rng.integers(4, size=2) + 0.5, 0)) / _ROOM
    order = rng.permutation(NUM_POINTS)
    data = np.hstack([xyz, colour, in_room])
    return {"data": data[order].astype(np.float32), "label": label[order].astype(np.uint8)}
