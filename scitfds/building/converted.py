"""`scitfds.convert`: any HDF5 file as a dataset."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import tensorflow_datasets as tfds

from scitfds.building.builder import PartsBuilder, Plan
from scitfds.building.features import features_for
from scitfds.sources import hdf5, hdf5_blocks
from scitfds.sources.parts import Block, Field, Part, Rows, Sources


class Converted(PartsBuilder, skip_registration=True):
    VERSION = tfds.core.Version("1.0.0")
    USES_MANUAL_DIR = False

    def __init__(self, name: str, files: list[Path], **kwargs: Any) -> None:
        self.name, self._files = name, files
        super().__init__(**kwargs)

    def _info(self) -> Any:
        return tfds.core.DatasetInfo(builder=self)

    def _find_sources(self, dl_manager: Any) -> Sources:
        return Sources(self._files[0].parent, tuple(self._files))

    def _options(self) -> dict[str, Any]:
        return {"converted": True}

    def _plan(self, sources: Sources) -> Plan:
        parts, fields, first = [], {}, 0
        for path in sources.files:
            with hdf5.open_file(path) as file:
                arrays = {k: v for k, v in file.items() if isinstance(v, h5py.Dataset)}
                fields = {k: Field(v.dtype, v.shape[1:]) for k, v in arrays.items()}
                ranges = hdf5_blocks.row_ranges(*arrays.values())
                parts += [Part(path, start, stop, first) for start, stop in ranges]
                first += ranges[-1][1]
        return Plan(splits={"train": parts}, features=features_for(fields), shared=list(fields))

    def _generate_examples(self, part: Part) -> Rows:
        with hdf5.open_file(part.path) as file:
            rows = slice(part.start, part.stop)
            columns = {name: hdf5_blocks.read(file[name], rows) for name in self._shared}
        keys: Any = np.arange(part.start, part.stop) + part.detail
        return Rows([Block(keys, columns)])


def convert(
    source: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    name: str,
    data_dir: Any = None,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Any:
    given = [source] if isinstance(source, str | os.PathLike) else source
    paths = [Path(path).absolute() for path in given]
    files = [f for p in paths for f in (sorted(p.glob("*.h*5")) if p.is_dir() else [p])]
    builder = Converted(name, files, data_dir=data_dir)
    mode = tfds.GenerateMode.REUSE_CACHE_IF_EXISTS if overwrite else None
    config = tfds.download.DownloadConfig(download_mode=mode) if mode else None
    builder.download_and_prepare(download_config=config, workers=workers, scheduler=scheduler)
    return builder
