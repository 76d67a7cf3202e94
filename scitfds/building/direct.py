"""Which splits can do without the spill, and the order of their examples, from the keys alone."""

import dataclasses
import enum
import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow_datasets as tfds

from scitfds.building import disk, ordering
from scitfds.building.buildable import Buildable, is_ordered
from scitfds.building.generation import blaming
from scitfds.building.listing import Access
from scitfds.building.runners import TaskRunner
from scitfds.building.spill import INDEX, SpillJob, hash_keys
from scitfds.formats.parts import Part
from scitfds.support.files import atomic_path
from scitfds.tf.leaves import least_record_bytes

# Smaller records would make too many scattered writes.
LEAST_PLACED_BYTES = 128 << 10
# Each shard's task takes the parts that it reads through a cluster's scheduler.
_MOST_SENT_PARTS = 256


class Way(enum.Enum):
    SPILLED = "through temporary files"
    GATHERED = "straight from the sources, shard by shard"
    PLACED = "straight from the sources, part by part"


def choose_way(
    builder: Buildable,
    parts: Sequence[Part],
    config: tfds.download.DownloadConfig,
    source_bytes: int,
    on_cluster: bool,
) -> Way:
    is_usual = builder.info.file_format.value == "tfrecord" and not config.ignore_duplicates
    is_usual &= config.max_examples_per_split is None and _lists_its_own(type(builder))
    if not is_usual or any(part.expected_examples is None for part in parts):
        return Way.SPILLED
    ordered = is_ordered(builder, config)
    access = builder._access(parts, ordered)
    if access is Access.SIZED:
        size = least_record_bytes(builder.info.features)
        return Way.PLACED if size >= LEAST_PLACED_BYTES else Way.SPILLED
    is_cheap = {
        Access.STREAM: False,
        Access.RANGE: ordered,
        Access.CACHED: ordered or (disk.fits_the_cache(source_bytes) and not on_cluster),
        Access.ANY: ordered or len(parts) <= _MOST_SENT_PARTS or not on_cluster,
    }
    return Way.GATHERED if is_cheap[access] else Way.SPILLED


def _lists_its_own(cls: type[Buildable]) -> bool:
    """A subclass that yields other examples has inherited a listing that is not theirs."""
    owner = next(base for base in cls.__mro__ if "_list_examples" in vars(base))
    return all(getattr(cls, n) is getattr(owner, n) for n in ("_generate_examples", "_info"))


def listed_order(
    builder: Buildable, jobs: Sequence[SpillJob], path: Path, run: TaskRunner
) -> ordering.Order:
    """Its entries have an example's place as their offset, and a size only if that is listed."""
    listed = [
        dataclasses.replace(job, index_path=path.with_name(f"{job.index_path.stem}.listing"))
        for job in jobs
    ]
    run([functools.partial(_list, builder, job) for job in listed])
    order = ordering.merge(listed, path, ignore_duplicates=False)
    for job in listed:
        job.index_path.unlink(missing_ok=True)
    return order


def _list(builder: Buildable, job: SpillJob) -> int:
    with blaming(job.parts[0]):
        keys, places, sizes = builder._list_examples(job.parts[0], job.ordered)
        index = np.zeros(len(keys), INDEX)
        if not job.ordered:
            index["high"], index["low"] = hash_keys(job.split, keys).T
    index["offset"], index["turn"] = places, np.arange(len(keys))
    index["size"] = 0 if sizes is None else sizes
    with atomic_path(job.index_path) as temporary:
        temporary.write_bytes(index.data)
    return len(index)
