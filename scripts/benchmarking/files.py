"""What the baselines share: finding the inputs, and the layout of a point."""

from pathlib import Path

CHANNELS = ("x", "y", "z", "norm_x", "norm_y", "norm_z", "r", "g", "b")
CUBE = 128
CUBE_SHAPE = (CUBE, CUBE, CUBE, 4)
PICTURE_SHAPE = (96, 96, 3)
FIELDS = "fields.h5"
# The examples, and then the axes of one.
FIELD_SHAPES = {
    "volumes": (4, 256, 256, 256),
    "volumes_10": (1, 552, 552, 552),
    "grids": (64, 4, 361, 720),
    "grids_10": (10, 4, 1141, 2280),
}
THREADS = 2


def hdf5_files(source: Path) -> list[Path]:
    if source.is_file():
        return [source]
    return sorted(path for path in source.rglob("*") if path.suffix in (".h5", ".hdf5"))


def array_files(source: Path) -> list[Path]:
    return hdf5_files(source) or sorted([*source.glob("*.npy"), *source.glob("*.zarr")])


def photo_files(source: Path) -> list[Path]:
    return sorted(path for path in source.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))


def whole(path: Path, *keys: str) -> list:
    import h5py  # not at the top, where the time to a first batch would include it

    with h5py.File(path) as file:
        return [file[key][:] for key in keys]


def corners(side: int) -> list[tuple[slice, ...]]:
    cuts = [slice(start, start + CUBE) for start in range(0, side, CUBE)]
    return [(x, y, z) for x in cuts for y in cuts for z in cuts]
