"""Compares every stored value with its source.

The source side takes none of the fast paths: h5py reads it, and stock TFDS encodes it. Each
example is reduced to a short digest of each feature's bytes, so that all of them fit in memory.
"""

from __future__ import annotations

import array
import hashlib
import itertools
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import tensorflow_datasets as tfds

from scitfds.building.features import proto_nodes
from scitfds.building.plain import checked_examples
from scitfds.formats.hdf5.blocks import plain_reads
from scitfds.formats.parts import Part
from scitfds.storage.manifest import Manifest, Split
from scitfds.storage.tfrecord.framing import read_records
from scitfds.support import nests
from scitfds.support.console import progress
from scitfds.tf import tfds_private

if TYPE_CHECKING:
    from scitfds.building.builder import PartsBuilder

_SHOWN = 10


def value_problems(
    builder: PartsBuilder, manifest: Manifest, folder: Path, manual_dir: Path
) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch, plain_reads():
        config = tfds.download.DownloadConfig(manual_dir=manual_dir)
        sources = builder._find_sources(tfds_private.download_manager(builder, scratch, config))
        plan = builder._make_plan(sources, Path(scratch))
        comparison = _Comparison(builder, manifest, folder)
        names = dict.fromkeys([*manifest.splits, *plan.splits])
        return [line for name in names for line in comparison.of(name, plan.splits.get(name, []))]


class _Comparison:
    def __init__(self, builder: PartsBuilder, manifest: Manifest, folder: Path) -> None:
        self._builder, self._manifest, self._folder = builder, manifest, folder
        proto = builder.info.features.to_proto()
        self._compressed: set[str] = set()
        for path, node in proto_nodes(proto):
            if node.tensor.encoding == "zlib":
                node.tensor.encoding = "bytes"
                self._compressed |= {nests.joined(path), nests.joined((*path, "value"))}
        self._uncompressed = tfds.features.FeatureConnector.from_proto(proto)

    def of(self, name: str, parts: Sequence[Part]) -> Iterator[str]:
        split = self._manifest.splits.get(name, Split([], 0))
        count = sum(shard.num_examples for shard in split.shards)
        expected, origins = self._source_digests(name, parts, count)
        if len(expected) != count:
            yield f"split '{name}': the sources hold {len(expected)} examples, the shards {count}"
            return
        first = differing = 0
        for shard in split.shards:
            path = self._folder / shard.name
            stored = np.fromiter((_digest(r, self._compressed) for r in _records(path)), np.uint64)
            for record in np.flatnonzero(stored != expected[first : first + len(stored)]).tolist():
                if (differing := differing + 1) <= _SHOWN:
                    source = parts[origins[first + record]].path
                    yield f"{path}: record {record} differs from its source {source}"
            first += len(stored)
        if differing > _SHOWN:
            yield f"split '{name}': {differing - _SHOWN} more records differ"

    def _source_digests(
        self, name: str, parts: Sequence[Part], total: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """In stored order: each example's digest, and the number of its part."""
        builder, options = self._builder, self._manifest.tfds_options
        hash_key, table = tfds_private.key_hasher(name), array.array("Q")
        examples = (
            (number, key, example)
            for number, part in enumerate(parts)
            for key, example in checked_examples(builder, part)
        )
        with progress(f"Comparing {name}", total, "examples") as bar:
            for number, key, example in itertools.islice(examples, self._manifest.trial_limit):
                digest = _digest(self._uncompressed.serialize_example(example), set())
                table.extend((*divmod(hash_key(key), 2**64), digest, number))
                bar.update()
        rows = np.frombuffer(table, np.uint64).reshape(-1, 4)
        if not (builder.info.disable_shuffling or options.get("nondeterministic_order")):
            rows = rows[np.lexsort((rows[:, 1], rows[:, 0]))]
            if options.get("ignore_duplicates"):
                rows = rows[np.unique(rows[:, :2], axis=0, return_index=True)[1]]
        return rows[:, 2], rows[:, 3]


def _records(path: Path) -> Iterator[bytes]:
    if ".tfrecord" in path.name:
        return read_records(path)
    from array_record.python.array_record_data_source import ArrayRecordDataSource

    source = ArrayRecordDataSource([str(path)])
    return (source[index] for index in range(len(source)))


def _digest(record: bytes, compressed: set[str]) -> int:
    example = tfds_private.example_proto().FromString(record)
    for name in compressed.intersection(example.features.feature):
        values = example.features.feature[name].bytes_list.value
        values[:] = list(map(zlib.decompress, values))
    canonical = example.SerializeToString(deterministic=True)
    return int.from_bytes(hashlib.sha256(canonical).digest()[:8], "little")
