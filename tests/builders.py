"""Small builders for testing the base class and the loader."""

import os
import signal
from pathlib import Path

import h5py
import numpy as np
import tensorflow_datasets as tfds

import scitfds
from scitfds import Part, Plan, hdf5
from scitfds.formats.parts import Sources


def make(data_dir, features, splits, *, ordered=False, rows=7, name="made", **info):
    """A builder over examples held in memory. `splits` maps names to lists of examples."""

    class Made(scitfds.PartsBuilder, skip_registration=True):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            features_dict = tfds.features.FeaturesDict(features)
            return tfds.core.DatasetInfo(
                builder=self, features=features_dict, disable_shuffling=ordered, **info
            )

        def _find_sources(self, dl_manager):
            return Sources(Path(data_dir), ())

        def _plan(self, sources):
            return Plan(
                splits={
                    split: [
                        Part(f"{split}.h5", start, min(start + rows, len(examples)), split)
                        for start in range(0, len(examples), rows)
                    ]
                    for split, examples in splits.items()
                }
            )

        def _generate_examples(self, part):
            for row in range(part.start, part.stop):
                yield f"key {row}", splits[part.detail][row]

    Made.name = name
    return Made(data_dir=data_dir)


def prepare(
    builder, manual_dir=None, workers=None, plain=None, scheduler=None, append=False, **config
):
    if config.pop("overwrite", False):
        config["download_mode"] = tfds.GenerateMode.REUSE_CACHE_IF_EXISTS
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(manual_dir=manual_dir, **config),
        workers=workers,
        plain=plain,
        scheduler=scheduler,
        append=append,
    )
    return builder


def stock(data_dir, features, splits, name="stock_made", **config):
    """The same examples, built by TFDS alone."""

    class Stock(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            return tfds.core.DatasetInfo(builder=self, features=features)

        def _split_generators(self, dl_manager):
            return {split: self._generate_examples(split) for split in splits}

        def _generate_examples(self, split):
            yield from ((f"key {row}", example) for row, example in enumerate(splits[split]))

    if isinstance(features, dict):
        features = tfds.features.FeaturesDict(features)
    Stock.name = name
    builder = Stock(data_dir=data_dir)
    builder.download_and_prepare(download_config=tfds.download.DownloadConfig(**config))
    return builder


def shards(builder):
    return {p.name: p.read_bytes() for p in sorted(Path(builder.data_dir).glob("*.tfrecord-*"))}


def write_series(folder, files=4, rows=20, width=64):
    folder.mkdir(exist_ok=True)
    for number in range(files):
        with h5py.File(folder / f"{number}.h5", "w") as file:
            file["x"] = np.random.default_rng(number).random((rows, width))
    return folder


class Series(scitfds.PartsBuilder, skip_registration=True):
    """Rows of `x`. It logs each part it reads, and `die_at_N` signals the reader of file N once."""

    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        row = tfds.features.Tensor(shape=(None,), dtype=np.float64)
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict({"x": row}))

    def _plan(self, sources):
        parts = []
        for path in sources.files:
            with hdf5.open_file(path) as file:
                parts.append(Part(path, 0, len(hdf5.require(file, "x"))))
        return Plan(splits={"train": parts[:-1], "test": parts[-1:]})

    def _generate_examples(self, part):
        path = Path(part.path)
        trap = path.with_name(f"die_at_{path.stem}")
        if trap.exists():
            name = trap.read_text()
            trap.unlink()
            os.kill(os.getpid(), getattr(signal, name))
        with open(path.with_name("log"), "a") as log:
            log.write(f"{path.stem} {os.getpid()}\n")
        with hdf5.open_file(path) as file:
            for row, x in enumerate(hdf5.read(file["x"])):
                yield f"{path.name} {row}", {"x": x}


def parts_read(folder):
    """The files that `Series` has read since the last call."""
    log = folder / "log"
    lines = log.read_text().splitlines() if log.exists() else []
    log.unlink(missing_ok=True)
    return sorted(int(line.split()[0]) for line in lines)
