"""scitfds, used as the manual says."""

from pathlib import Path

import tensorflow as tf
import tensorflow_datasets as tfds

import scitfds

from . import files, stock
from .batches import CONVERTED, arguments, name_of
from .workloads import WORKLOADS


def _cosmo(out: Path, zlib: bool = False) -> tfds.core.DatasetBuilder:
    cls = tfds.builder_cls("cosmo_universe")
    config = cls.builder_config_cls(name="benchmark", split_fractions=(1, 0, 0), zlib=zlib)
    return cls(data_dir=out, config=config)


def build(source: Path, out: Path, workload: str, zlib: bool = False) -> int:
    builder = (
        _cosmo(out, zlib) if workload == "cubes" else tfds.builder(name_of(workload), data_dir=out)
    )
    builder.download_and_prepare(download_config=tfds.download.DownloadConfig(manual_dir=source))
    return builder.info.splits.total_num_examples


def convert(source: Path, out: Path, file: str = "", **options: object) -> int:
    builder = scitfds.convert(source / file, name=CONVERTED, data_dir=out, **options)  # type: ignore[arg-type]
    return builder.info.splits.total_num_examples


def convert_all_but_the_last(source: Path, out: Path) -> None:
    scitfds.convert(files.hdf5_files(source)[:-1], name=CONVERTED, data_dir=out)


def plan(source: Path, out: Path) -> int:
    """Everything that a build does before it reads the first cube."""
    from scitfds.building.parallel import plan_jobs
    from scitfds.building.staleness import stat_sources
    from scitfds.building.workspace import Workspace
    from scitfds.tf import tfds_private

    builder, config = _cosmo(out), tfds.download.DownloadConfig(manual_dir=source)
    sources = builder._find_sources(tfds_private.download_manager(builder, None, config))
    with Workspace(Path(builder.data_dir)).locked() as work:
        splits = builder._make_plan(sources, work.scratch).splits
        builder.info.set_file_format("tfrecord")
        plan_jobs(builder, splits, (), sources, stat_sources(sources), config, work)
    return sum(part.expected_examples for part in splits["train"])


def read(built: Path, workload: str, shuffle: bool = True) -> tf.data.Dataset:
    return scitfds.load(**arguments(built, workload, shuffle))


def read_through_tfds(built: Path, workload: str) -> tf.data.Dataset:
    return stock.read(built, workload, name_of(workload))


def read_mlperf(built: Path) -> tf.data.Dataset:
    return scitfds.load_records(
        built / "*.tfrecord",
        layout="cosmoflow",
        batch_size=WORKLOADS["cubes"].batch_size,
        shuffle=True,
        epochs=None,
        drop_remainder=True,
        transforms={"x": scitfds.transforms.Log1p()},
    )
