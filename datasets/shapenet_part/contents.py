"""The files, classes and parts of PointNet's ShapeNet archive."""

from scitfds.datasets.pointnet.archive import Archive

ARCHIVE = Archive(
    zip_name="shapenet_part_seg_hdf5_data.zip",
    folder="hdf5_data",
    lists={
        "train": ("train_hdf5_file_list.txt", "ply_data_train*.h5"),
        "validation": ("val_hdf5_file_list.txt", "ply_data_val*.h5"),
        "test": ("test_hdf5_file_list.txt", "ply_data_test*.h5"),
    },
    class_list="all_object_categories.txt",
)
NUM_POINTS = 2048
_NUM_PARTS = {
    **{"airplane": 4, "bag": 2, "cap": 2, "car": 4, "chair": 4, "earphone": 3, "guitar": 3},
    **{"knife": 2, "lamp": 4, "laptop": 2, "motorbike": 6, "mug": 2, "pistol": 3, "rocket": 3},
    **{"skateboard": 3, "table": 3},
}
CLASSES = tuple(_NUM_PARTS)
# The archive numbers the parts of a class, and does not name them.
PARTS = tuple(f"{name}_{part}" for name, count in _NUM_PARTS.items() for part in range(count))
PARTS_OF_CLASS = {
    name: [PARTS.index(f"{name}_{part}") for part in range(count)]
    for name, count in _NUM_PARTS.items()
}
