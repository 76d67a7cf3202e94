"""The files, columns and classes of PointNet's S3DIS archive."""

from scitfds.datasets.pointnet.archive import Archive

ROOM_LIST = "room_filelist.txt"
ARCHIVE = Archive(
    zip_name="indoor3d_sem_seg_hdf5_data.zip",
    folder="indoor3d_sem_seg_hdf5_data",
    lists={"all": ("all_files.txt", "ply_data_all_*.h5")},
    extras=(ROOM_LIST,),
)
NUM_POINTS = 4096
NUM_AREAS = 6
# A widely copied converter calls columns 3-5 `norm_*` and 6-8 `r, g, b`. It is wrong.
COLUMNS = ["x", "y", "z", "r", "g", "b", "norm_x", "norm_y", "norm_z"]
CLASSES = (
    *("ceiling", "floor", "wall", "beam", "column", "window", "door"),
    *("table", "chair", "sofa", "bookcase", "board", "clutter"),
)
