"""Each example of a part or a shard as a short digest, on all cores.

The source side takes no fast path: h5py reads it, and stock TFDS encodes it.
"""

import array
import dataclasses
import functools
import hashlib
import itertools
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow_datasets as tfds

from scitfds.building.buildable import Buildable
from scitfds.building.features import proto_nodes
from scitfds.building.plain import checked_examples
from scitfds.formats.describers import describe_each
from scitfds.formats.hdf5.blocks import plain_reads
from scitfds.formats.parts import Part
from scitfds.storage.remote import Location
from scitfds.storage.tfrecord.framing import read_records
from scitfds.support import nests
from scitfds.tf import tfds_private

_HELPER_WEIGHT = 6  # it imports TFDS


class Digests(NamedTuple):
    values: np.ndarray
    hashes: np.ndarray  # the halves of each key's. A shard has no keys.


@dataclasses.dataclass(frozen=True)
class Digester:
    builder: Buildable
    split: str

    def each(
        self, holders: Sequence[Part | Location], report: Callable[[Digests], object], alone: bool
    ) -> list[Digests]:
        if not alone:
            return describe_each(self, holders, weight=_HELPER_WEIGHT, report=report)
        found: list[Digests] = []
        for holder in holders:
            found.append(self(holder))
            report(found[-1])
        return found

    def __call__(self, holder: Part | Location, limit: int | None = None) -> Digests:
        values, hashes = array.array("Q"), array.array("Q")
        features, compressed = _uncompressed(self.builder.info.features)
        if isinstance(holder, Part):
            hash_key = tfds_private.key_hasher(self.split)
            with plain_reads():
                for key, example in itertools.islice(checked_examples(self.builder, holder), limit):
                    hashes.extend(divmod(hash_key(key), 2**64))
                    values.append(_digest(features.serialize_example(example)))
        else:
            values.extend(_digest(record, compressed) for record in _records(holder))
        return Digests(np.array(values, np.uint64), np.array(hashes, np.uint64).reshape(-1, 2))


@functools.lru_cache(maxsize=1)
def _uncompressed(
    features: tfds.features.FeaturesDict,
) -> tuple[tfds.features.FeaturesDict, set[str]]:
    """With the names in a record of those that were compressed."""
    proto, compressed = features.to_proto(), set()
    for path, node in proto_nodes(proto):
        if node.tensor.encoding == "zlib":
            node.tensor.encoding = "bytes"
            compressed |= {nests.joined(path), nests.joined((*path, "value"))}
    return tfds.features.FeatureConnector.from_proto(proto), compressed


def _records(path: Location) -> Iterator[bytes]:
    if ".tfrecord" in path.name:
        return read_records(path)
    from array_record.python.array_record_data_source import ArrayRecordDataSource

    source = ArrayRecordDataSource([str(path)])
    return (source[index] for index in range(len(source)))


def _digest(record: bytes, compressed: Iterable[str] = ()) -> int:
    example = tfds_private.example_proto().FromString(record)
    for name in set(compressed).intersection(example.features.feature):
        values = example.features.feature[name].bytes_list.value
        values[:] = list(map(zlib.decompress, values))
    canonical = example.SerializeToString(deterministic=True)
    return int.from_bytes(hashlib.sha256(canonical).digest()[:8], "little")
