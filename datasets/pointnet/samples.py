"""What the synthetic samples of PointNet's archives share: simple solids, and the file format."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import h5py
import numpy as np

from scitfds.formats.hdf5.files import SYNTHETIC_ATTRIBUTE

from .archive import Archive

_SHAPES_PER_FILE = 2048

Triple = tuple[float, float, float]
# "box", "ball", "tube" or "cone", then the centre and the extent. y is up, as in the archives.
Solid = tuple[str, Triple, Triple]
Example = Callable[[int], Mapping[str, np.ndarray]]  # the arrays of a row, by its number


def write_files(folder: Path, pattern: str, rows: range, per_file: int, row: Example) -> list[str]:
    """As PointNet writes them: gzip 4 for floats, gzip 1 for labels, and h5py's own chunks."""
    names: list[str] = []
    for start in range(0, len(rows), per_file):
        examples = list(map(row, rows[start : start + per_file]))
        names.append(pattern.replace("*", str(len(names))))
        with h5py.File(folder / names[-1], "w") as file:
            file.attrs[SYNTHETIC_ATTRIBUTE] = True
            for key in examples[0]:
                values = np.stack([example[key] for example in examples])
                level = 4 if values.dtype.kind == "f" else 1
                file.create_dataset(key, data=values, compression="gzip", compression_opts=level)
    return names


def write_lines(path: Path, lines: Iterable[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines))


def _box_area(size: Triple) -> np.ndarray:
    """The areas of a box's faces across x, y and z."""
    x, y, z = size
    return np.array([y * z, x * z, x * y])


def share_by_area(rng: np.random.Generator, count: int, solids: Sequence[Solid]) -> np.ndarray:
    """How many of `count` points fall on each solid."""
    areas = np.array([_box_area(size).sum() for _, _, size in solids])
    return rng.multinomial(count, areas / areas.sum())


def on_box(
    rng: np.random.Generator, count: int, centre: Triple, size: Triple
) -> tuple[np.ndarray, np.ndarray]:
    """Points spread evenly over the faces of a box, and their normals."""
    areas = _box_area(size)
    normals = np.eye(3)[rng.choice(3, count, p=areas / areas.sum())]
    normals *= rng.choice([-1, 1], (count, 1))
    unit = np.where(normals != 0, normals, rng.uniform(-1, 1, (count, 3)))
    return np.asarray(centre) + unit * np.asarray(size) / 2, normals


def _on_round(rng: np.random.Generator, count: int, solid: Solid) -> tuple[np.ndarray, np.ndarray]:
    kind, centre, size = solid
    angle, height = rng.uniform(0, 2 * np.pi, count), rng.uniform(-1, 1, count)
    if kind == "ball":
        radius = np.sqrt(1 - height**2)
        slope = height / np.maximum(radius, 1e-9)
    elif kind == "cone":
        radius = np.sqrt((height + 1) / 2)
        height, slope = 1 - 2 * radius, np.full(count, 0.5)
    else:
        radius, slope = np.ones(count), np.zeros(count)
    unit = np.stack([radius * np.cos(angle), height, radius * np.sin(angle)], axis=1)
    normals = np.stack([np.cos(angle), slope, np.sin(angle)], axis=1) / size
    return centre + unit * size / 2, normals


def _legs(x: float, z: float, height: float) -> list[Solid]:
    corners = itertools.product((-x, x), (-z, z))
    return [("tube", (a, height / 2, b), (0.08, height, 0.08)) for a, b in corners]


# Classes that both ModelNet40 and ShapeNet have, each as the solids of its parts.
SHAPES: dict[str, list[list[Solid]]] = {
    "airplane": [
        [("ball", (0, 0, 0), (0.28, 0.28, 2))],
        [("box", (0, 0, 0.1), (1.9, 0.03, 0.34))],
        [("box", (0, 0.22, -0.85), (0.03, 0.36, 0.2)), ("box", (0, 0, -0.85), (0.7, 0.03, 0.2))],
        [("ball", (x, -0.1, 0.25), (0.14, 0.14, 0.36)) for x in (-0.45, 0.45)],
    ],
    "chair": [
        [("box", (0, 1.3, -0.38), (0.84, 0.9, 0.07))],
        [("box", (0, 0.84, 0), (0.84, 0.08, 0.84))],
        _legs(0.36, 0.36, 0.8),
        [("box", (x, 1.2, 0), (0.07, 0.05, 0.76)) for x in (-0.42, 0.42)],
    ],
    "lamp": [
        [("ball", (0, 0, 0), (0.6, 0.12, 0.6))],
        [("cone", (0, 1.45, 0), (0.9, 0.6, 0.9))],
        [("ball", (0, 1.76, 0), (0.1, 0.1, 0.1))],
        [("tube", (0, 0.7, 0), (0.07, 1.4, 0.07))],
    ],
    "table": [
        [("box", (0, 0.9, 0), (1.7, 0.06, 1))],
        _legs(0.75, 0.4, 0.88),
        [("box", (0, 0.3, 0), (1.5, 0.05, 0.08))],
    ],
    "guitar": [
        [("box", (0, 1.7, 0), (0.16, 0.24, 0.05))],
        [("box", (0, 1.15, 0), (0.09, 0.9, 0.05))],
        [("ball", (0, 0.1, 0), (0.75, 0.6, 0.16)), ("ball", (0, 0.5, 0), (0.55, 0.45, 0.16))],
    ],
    "laptop": [
        [("box", (0, 0, 0), (1.3, 0.05, 0.9))],
        [("box", (0, 0.45, -0.45), (1.3, 0.9, 0.04))],
    ],
}


def shape(seed: int, number: int, count: int) -> tuple[str, np.ndarray, np.ndarray, np.ndarray]:
    """One of `SHAPES` in turn: its class, points, normals, and parts numbered from 0.

    It is randomly stretched, and centred in the unit sphere.
    """
    name, rng = list(SHAPES)[number % len(SHAPES)], np.random.default_rng([seed, number])
    solids = [solid for part in SHAPES[name] for solid in part]
    parts = [part for part, some in enumerate(SHAPES[name]) for _ in some]
    counts = share_by_area(rng, count, solids)
    surfaces = [
        on_box(rng, some, *solid[1:]) if solid[0] == "box" else _on_round(rng, some, solid)
        for some, solid in zip(counts, solids, strict=True)
    ]
    stretch, order = rng.uniform(0.8, 1.25, 3), rng.permutation(count)
    points, normals = (np.concatenate(arrays)[order] for arrays in zip(*surfaces, strict=True))
    points, normals = (points - points.mean(axis=0)) * stretch, normals / stretch
    points /= np.linalg.norm(points, axis=1).max()
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    return name, points.astype("f4"), normals.astype("f4"), np.repeat(parts, counts)[order]


def write_splits(out: Path, archive: Archive, count: int, example: Example) -> Path:
    """Writes `count` examples and their lists. Each held-out split takes a sixth."""
    folder = out / archive.folder
    folder.mkdir(parents=True, exist_ok=True)
    held_out = max(count // 6, count >= len(archive.lists))
    ends = [count - held_out * later for later in reversed(range(len(archive.lists)))]
    for (name, pattern), start, stop in zip(archive.lists.values(), [0, *ends], ends, strict=False):
        names = write_files(folder, pattern, range(start, stop), _SHAPES_PER_FILE, example)
        write_lines(folder / name, names)
    return folder
