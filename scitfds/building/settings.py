"""How to build, as the flags of a command and the keywords of `scitfds.convert` both say it."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

from scitfds.errors import UsageError
from scitfds.support.arguments import switch, whole_number
from scitfds.support.types import PathLike

if TYPE_CHECKING:
    from scitfds.building.builder import PartsBuilder

FILE_FORMATS = ("tfrecord", "array_record")


@dataclasses.dataclass
class BuildSettings:
    overwrite: bool
    append: bool
    plain: bool
    workers: int | None
    scheduler: str | None
    num_shards: int | None
    max_shard_size_mb: int | None
    max_examples_per_split: int | None
    file_format: str | None

    def __post_init__(self) -> None:
        for name in ("overwrite", "append", "plain"):
            setattr(self, name, switch(name, getattr(self, name)))
        for name in ("workers", "num_shards", "max_shard_size_mb", "max_examples_per_split"):
            if (value := getattr(self, name)) is not None:
                setattr(self, name, whole_number(name, value, 1))
        if self.file_format not in (None, *FILE_FORMATS):
            known = " or ".join(map(repr, FILE_FORMATS))
            raise UsageError(f"file_format must be {known}. Got {self.file_format!r}.")

    def prepare(
        self, builder: PartsBuilder, download_dir: PathLike | None = None, **config: object
    ) -> None:
        """`config` is the rest of TFDS's `DownloadConfig`."""
        import tensorflow_datasets as tfds

        if self.max_shard_size_mb:
            config["max_shard_size"] = self.max_shard_size_mb << 20
        if self.overwrite:
            config["download_mode"] = tfds.GenerateMode.REUSE_CACHE_IF_EXISTS
        builder.download_and_prepare(
            download_dir=download_dir,
            download_config=tfds.download.DownloadConfig(
                num_shards=self.num_shards,
                max_examples_per_split=self.max_examples_per_split,
                **config,
            ),
            file_format=self.file_format,
            workers=self.workers,
            scheduler=self.scheduler,
            plain=self.plain or None,
            append=self.append,
        )
