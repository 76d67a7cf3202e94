import zipfile

import h5py
import numpy as np
import pytest
import tensorflow_datasets as tfds

from scitfds import ScitfdsError
from scitfds.storage.manifest import read_manifest
from scitfds.tf import registry


def build(name, source, data_dir, *, plain=False, register=False, **options):
    cls = registry.packaged_builder(name) if isinstance(name, str) else name
    config = cls.builder_config_cls(name="mine", **options) if options else None
    builder = cls(data_dir=data_dir, config=config)
    download = tfds.download.DownloadConfig(manual_dir=source, register_checksums=register)
    builder.download_and_prepare(download_config=download, plain=plain)
    return builder


def refusal(name, source, data_dir, **options):
    with pytest.raises(ScitfdsError) as caught:
        build(name, source, data_dir, **options)
    assert not list(data_dir.rglob("dataset_info.json"))
    return str(caught.value)


def notes(builder):
    return read_manifest(builder.data_dir).notes


def shards(builder):
    return {name: split.shards for name, split in read_manifest(builder.data_dir).splits.items()}


def write_h5(path, **arrays):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for key, values in arrays.items():
            file[key] = values


def zip_folder(folder, path, method=zipfile.ZIP_STORED):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", method) as archive:
        for file in sorted(folder.rglob("*")):
            archive.write(file, file.relative_to(folder.parent))
    return path


def write_s3dis(root, rows=(2, 2), areas=(1, 6, 1, 2)):
    """Returns the folder, and (points, label, room) for every row."""
    rng, folder, truth = np.random.default_rng(0), root / "indoor3d_sem_seg_hdf5_data", []
    for number, count in enumerate(rows):
        data = rng.random((count, 4096, 9), np.float32)
        label = rng.integers(13, size=(count, 4096), dtype=np.uint8)
        write_h5(folder / f"ply_data_all_{number}.h5", data=data, label=label)
        truth += zip(data, label, strict=True)
    rooms = [f"Area_{area}_office_{row}" for row, area in enumerate(areas)]
    listed = (f"{folder.name}/ply_data_all_{number}.h5\n" for number in range(len(rows)))
    (folder / "all_files.txt").write_text("".join(listed))
    (folder / "room_filelist.txt").write_text("\n".join(rooms) + "\n")
    return folder, [(*row, room) for row, room in zip(truth, rooms, strict=True)]
