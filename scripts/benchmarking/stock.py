"""The baseline of stock TFDS: a plain builder with whole-file reads, and `tfds.load`."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import cast

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf
import tensorflow_datasets as tfds

from . import files
from .workloads import WORKLOADS

Example = Mapping[str, np.ndarray | bytes | int]
Examples = Callable[[], Iterator[Example]]
Keyed = Iterator[tuple[int, Example]]


def _build(examples: Examples, features: Mapping[str, object], out: Path) -> int:
    class Stock(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self) -> tfds.core.DatasetInfo:
            return tfds.core.DatasetInfo(
                builder=self, features=tfds.features.FeaturesDict(features)
            )

        def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Keyed]:
            return {"train": self._generate_examples()}

        def _generate_examples(self) -> Keyed:
            yield from enumerate(examples())

    builder = Stock(data_dir=out)
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False)
    )
    return builder.info.splits["train"].num_examples


def _tensors(like: Mapping[str, tuple[tuple[int, ...], type]]) -> dict[str, object]:
    return {
        name: tfds.features.Tensor(shape=shape, dtype=dtype, encoding="bytes")
        for name, (shape, dtype) in like.items()
    }


def build_pngs(source: Path, out: Path) -> int:
    """As TFDS's own catalog stores small pictures."""

    def examples() -> Iterator[Example]:
        for path in sorted(source.glob("*.png")):
            yield {"image": path.read_bytes(), "label": int(path.stem)}

    image = tfds.features.Image(shape=files.PICTURE_SHAPE, encoding_format="png")
    return _build(examples, {"image": image, "label": np.int64}, out)


def build_cubes(source: Path, out: Path) -> int:
    def examples() -> Iterator[dict[str, np.ndarray]]:
        for path in files.hdf5_files(source):
            full, target = files.whole(path, "full", "unitPar")
            for corner in files.corners(len(full)):
                yield {"cube": full[corner], "unit_params": target.astype("f4")}

    like = {"cube": (files.CUBE_SHAPE, np.int16), "unit_params": ((4,), np.float32)}
    return _build(examples, _tensors(like), out)


def build_rows(source: Path, out: Path, limit: int | None = None) -> int:
    paths = files.hdf5_files(source)
    with h5py.File(paths[0]) as file:
        like = {name: (array.shape[1:], array.dtype.type) for name, array in file.items()}

    def examples() -> Iterator[dict[str, np.ndarray]]:
        for path in paths:
            columns = [column[:limit] for column in files.whole(path, *like)]
            yield from (dict(zip(like, row, strict=True)) for row in zip(*columns, strict=True))

    return _build(examples, _tensors(like), out)


def build_groups(source: Path, out: Path, limit: int | None = None) -> int:
    with h5py.File(files.hdf5_files(source)[0]) as file:
        names = [*file][:limit]
        like = {name: (array.shape, array.dtype.type) for name, array in file[names[0]].items()}

        def examples() -> Iterator[dict[str, np.ndarray]]:
            for group in map(file.__getitem__, names):
                yield {name: group[name][()] for name in like}

        return _build(examples, _tensors(like), out)


def build_parquet(source: Path, out: Path, limit: int | None = None) -> int:
    rows = pq.read_table(source / "rows.parquet")[:limit]

    def feature(kind: pa.DataType, shape: tuple[int | None, ...] = ()) -> object:
        if hasattr(kind, "value_type"):
            return feature(kind.value_type, (*shape, getattr(kind, "list_size", None)))
        if pa.types.is_string(kind):
            return tfds.features.Text()
        return tfds.features.Tensor(shape=shape, dtype=kind.to_pandas_dtype(), encoding="bytes")

    def value(cell: object) -> object:
        is_nested = isinstance(cell, np.ndarray) and cell.dtype.hasobject
        return np.stack(list(cast(np.ndarray, cell))) if is_nested else cell

    def examples() -> Iterator[dict]:
        for cells in zip(*(map(value, column.to_numpy()) for column in rows.columns), strict=True):
            yield dict(zip(rows.column_names, cells, strict=True))

    return _build(examples, {field.name: feature(field.type) for field in rows.schema}, out)


def read(built: Path, workload: str, name: str = "stock") -> tf.data.Dataset:
    uncached = tfds.ReadConfig(try_autocache=False)
    examples = tfds.load(
        name,
        split="train",
        data_dir=built,
        shuffle_files=True,
        read_config=uncached,
        download=False,
    ).repeat()
    if workload == "cubes":
        examples = examples.map(_log, tf.data.AUTOTUNE)
    return examples.batch(WORKLOADS[workload].batch_size).prefetch(tf.data.AUTOTUNE)


def _log(example: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    return {**example, "cube": tf.math.log(tf.cast(example["cube"], tf.float32) + 1)}
