"""What the synthetic samples of PointNet's archives share: simple solids, and the file format."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import h5py
import numpy as np
import numpy.typing as npt

from scitfds.sources.hdf5 import SYNTHETIC_ATTRIBUTE


def write_file(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """As PointNet writes them: gzip 4 for floats, gzip 1 for labels, and h5py's own chunks."""
    with h5py.File(path, "w") as file:
        file.attrs[SYNTHETIC_ATTRIBUTE] = True
        for key, values in arrays.items():
            level = 4 if values.dtype.kind == "f" else 1
            file.create_dataset(key, data=values, compression="gzip", compression_opts=level)


def write_lines(path: Path, lines: Iterable[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines))


def fresh_folder(path: Path) -> Path:
    """Clears the HDF5 files of an earlier sample, which may have had more of them."""
    path.mkdir(parents=True, exist_ok=True)
    for old in path.glob("ply_data_*.h5"):
        old.unlink()
    return path


def box_area(size: npt.ArrayLike) -> np.ndarray:
    """The areas of a box's faces across x, y and z."""
    x, y, z = np.asarray(size)
    return np.array([y * z, x * z, x * y])


def on_box(
    rng: np.random.Generator, count: int, centre: npt.ArrayLike, size: npt.ArrayLike
) -> tuple[np.ndarray, np.ndarray]:
    """Points spread evenly over the faces of a box, and their normals."""
    areas = box_area(size)
    normals = np.eye(3)[rng.choice(3, count, p=areas / areas.sum())]
    normals *= rng.choice([-1, 1], (count, 1))
    unit = np.where(normals != 0, normals, rng.uniform(-1, 1, (count, 3)))
    return np.asarray(centre) + unit * np.asarray(size) / 2, normals
