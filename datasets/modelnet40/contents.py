"""The files and classes of PointNet's ModelNet40 archive."""

from scitfds.datasets.pointnet.archive import Archive

ARCHIVE = Archive(
    zip_name="modelnet40_ply_hdf5_2048.zip",
    folder="modelnet40_ply_hdf5_2048",
    lists={
        "train": ("train_files.txt", "ply_data_train*.h5"),
        "test": ("test_files.txt", "ply_data_test*.h5"),
    },
    class_list="shape_names.txt",
)
NUM_POINTS = 2048
CLASSES = (
    *("airplane", "bathtub", "bed", "bench", "bookshelf", "bottle", "bowl", "car", "chair", "cone"),
    *("cup", "curtain", "desk", "door", "dresser", "flower_pot", "glass_box", "guitar", "keyboard"),
    *("lamp", "laptop", "mantel", "monitor", "night_stand", "person", "piano", "plant", "radio"),
    *("range_hood", "sink", "sofa", "stairs", "stool", "table", "tent", "toilet", "tv_stand"),
    *("vase", "wardrobe", "xbox"),
)
