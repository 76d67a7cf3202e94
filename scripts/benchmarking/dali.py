"""NVIDIA DALI on the CPU, reading the formats it is fastest on."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from . import files
from .arrays import blocks
from .workloads import WORKLOADS


def _save(out: Path, number: int, values: np.ndarray, label: np.ndarray) -> None:
    for folder, array in (("values", values), ("labels", label)):
        (out / folder).mkdir(exist_ok=True)
        np.save(out / folder / f"{number:07}.npy", array)


def build(source: Path, out: Path, workload: str) -> int:
    count = 0
    for block in blocks(source, workload):
        for values, label in zip(*block.values(), strict=True):
            _save(out, count := count + 1, values, label)
    return count


def read(built: Path, workload: str) -> Iterator[object]:
    from nvidia.dali import fn, pipeline_def, types
    from nvidia.dali.data_node import DataNode

    def arrays(folder: str) -> DataNode:
        return fn.readers.numpy(file_root=str(built / folder), shuffle_after_epoch=True, seed=1)

    @pipeline_def(
        batch_size=WORKLOADS[workload].batch_size, num_threads=files.THREADS, device_id=None
    )
    def graph() -> tuple[DataNode, DataNode]:
        if workload == "points":
            return arrays("values"), arrays("labels")
        if workload == "cubes":
            keys = np.arange(2**15)
            logs = fn.lookup_table(
                arrays("values"), keys=keys.tolist(), values=np.log1p(keys).tolist()
            )
            return logs, arrays("labels")
        paths = [str(path) for path in files.photo_files(built)]
        encoded, label = fn.readers.file(files=paths, shuffle_after_epoch=True)
        crop = fn.decoders.image_random_crop(
            encoded, random_area=(0.08, 1.0), random_aspect_ratio=(3 / 4, 4 / 3), num_attempts=10
        )
        image = fn.resize(
            crop,
            size=(224, 224),
            interp_type=types.INTERP_CUBIC,
            antialias=False,
            dtype=types.FLOAT,
        )
        return fn.flip(image, horizontal=fn.random.coin_flip()), label

    pipeline = graph()
    pipeline.build()
    while True:
        yield pipeline.run()
