"""A stored dataset as a `Subject`, with what only TFDS knows of it."""

import functools
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import tensorflow_datasets as tfds

from scitfds.catalog.formatting import counted
from scitfds.catalog.provenance import is_tfrecord, with_its_files
from scitfds.catalog.sampling import (
    AT_RANDOM,
    RUN_EXAMPLES,
    Collector,
    Sample,
    SampleLimits,
    listed_by_feature,
    traceable,
)
from scitfds.catalog.schema import ShownFeature, read_from
from scitfds.catalog.subject import SLOWER, ShownSplit, Subject
from scitfds.errors import DatasetError
from scitfds.loading.random_access import Value, decode_record
from scitfds.loading.sources.decoding import Decoder
from scitfds.loading.sources.placement import is_one_span
from scitfds.storage import selecting
from scitfds.storage.described import Piece
from scitfds.storage.manifest import REBUILD
from scitfds.storage.records import Selection
from scitfds.storage.schema import Feature
from scitfds.storage.tfrecord.framing import read_records
from scitfds.support import nests
from scitfds.tf import tfds_private
from scitfds.tf.leaves import tensors_of
from scitfds.tf.stored import Stored, decode_with_its_class

_HEAD_SHARDS = 16
_BATCH_BYTES = 2 << 20


class Records(Subject):
    is_stored = True

    def __init__(self, stored: Stored, budget: SampleLimits) -> None:
        _check_shards(stored, budget)
        self.dataset = self._stored = stored
        self.name, self.is_remote, info = stored.folder, stored.is_remote, stored.info
        is_default = info.config_name in (None, "", "default")
        self.title = info.name if is_default else f"{info.name}/{info.config_name}"
        self.description = with_its_files(info.description, stored.manifest)
        if info.config_description:
            self.description += f"\n\nConfig {info.config_name}: {info.config_description}"

    def declared(self) -> Iterator[ShownFeature]:
        for path, connector, outer in tensors_of(self._stored.info.features):
            is_label = isinstance(connector, tfds.features.ClassLabel)
            is_named = is_label and tfds_private.has_class_names(connector)
            yield ShownFeature(
                name=nests.joined(path),
                dtype=np.dtype(connector.np_dtype),
                shape=(*outer, *connector.shape),
                doc=connector.doc.desc or "",
                class_names=tuple(connector.names) if is_named else (),
                num_classes=connector.num_classes or 0 if is_label else None,
                is_image=isinstance(connector, tfds.features.Image),
            )

    def splits(self) -> list[ShownSplit]:
        splits = self._stored.info.splits.values()
        return [ShownSplit(s.name, s.num_examples, int(s.num_bytes), s.num_shards) for s in splits]

    def cautions(self) -> list[str]:
        if self._stored.manifest and (limit := self._stored.manifest.trial_limit) is not None:
            return [f"A trial build, cut to {counted(limit, 'example')} in each split."]
        return []

    def sample(self, split: str, budget: SampleLimits) -> Sample:
        return take_sample(self._stored, split, budget)

    def cost_of_all(self, features: Sequence[Feature], sample: Sample) -> int:
        size = self._stored.record_bytes * sample.total * (1 if _are_quick(features) else SLOWER)
        return size if is_tfrecord(self._stored) else 0


def take_sample(stored: Stored, split: str, budget: SampleLimits) -> Sample:
    pieces, features = stored.pieces(split), read_from(stored, split)
    total = sum(piece.take for piece in pieces)
    wanted, in_run = budget.count(total, len(features)), min(total, RUN_EXAMPLES)
    traced = traceable(features) if stored.in_source_order else []
    kept, run = Collector(features, budget), Collector(traced, budget.for_a_run())
    # Any prefix of this order is a fair sample, so the budget may cut it anywhere.
    order = np.random.default_rng(0).choice(total, wanted, replace=False)
    how, undecodable = AT_RANDOM, list[str]()
    if not is_tfrecord(stored):
        raw = tfds.decode.DeserializeMethod.RAW_BYTES
        builder = tfds.builder_from_directory(stored.folder)
        read = builder.as_data_source(split=split, deserialize_method=raw).__getitem__
        undecodable = _one_by_one(stored, map(read, order.tolist()), kept)
        _one_by_one(stored, map(read, range(in_run)), run)
    elif 0 < stored.record_bytes * total <= budget.scan_bytes or _has_offsets(stored):
        selection = selecting.select(stored, split)
        undecodable = _at(stored, selection, order, kept)
        _at(stored, selection, np.arange(in_run), run)
    else:  # random access would take a scan of large shards
        order, how = order[:0], "a sample taken at the start of shards"
        undecodable = _one_by_one(stored, itertools.islice(_heads(pieces), wanted), kept)
        in_order = itertools.chain.from_iterable(map(_piece_records, pieces))
        _one_by_one(stored, itertools.islice(in_order, in_run), run)
    numbers = order[: kept.count].tolist()
    return Sample(split, total, kept.count, how, kept.columns, run.columns, undecodable, numbers)


def _are_quick(features: Iterable[Feature]) -> bool:
    return all(is_one_span(f) and f.encoding not in ("image", "zlib") for f in features)


def _check_shards(stored: Stored, budget: SampleLimits) -> None:
    """Refuses a missing or cut shard of any split, as far as that needs no long scan."""
    paths = [path for split in stored.splits.values() for path in split.paths]
    is_small = 0 < stored.info.dataset_size <= budget.scan_bytes
    if stored.manifest or (is_small and is_tfrecord(stored)):
        stored.check_shards(paths)
    elif not stored.is_remote and (missing := [p for p in paths if not os.path.exists(p)]):
        raise DatasetError(missing[0], "the shard is missing", REBUILD)


def _has_offsets(stored: Stored) -> bool:
    return stored.manifest is not None and all(
        split.offsets and os.path.exists(os.path.join(stored.folder, split.offsets))
        for split in stored.manifest.splits.values()
    )


def _piece_records(piece: Piece) -> Iterator[bytes]:
    return itertools.islice(read_records(piece.path), piece.skip, piece.skip + piece.take)


def _heads(pieces: Sequence[Piece]) -> Iterator[bytes]:
    """Records from the start of evenly spaced shards, in turn."""
    readers = [_piece_records(piece) for piece in pieces[:: -(-len(pieces) // _HEAD_SHARDS)]]
    while readers:
        for reader in list(readers):
            if (record := next(reader, None)) is None:
                readers.remove(reader)
            else:
                yield record


def _decoded(stored: Stored, features: list[Feature], record: bytes) -> dict[str, Value]:
    found = decode_record(features, record, functools.partial(decode_with_its_class, stored.folder))
    return {nests.joined(path): value for path, value in found.items()}


def _decodes(stored: Stored, feature: Feature, record: bytes) -> bool:
    if feature.encoding not in (None, "image"):
        return True
    try:
        _decoded(stored, [feature], record)
    except Exception:  # a feature's own class may need other programs
        return False
    return True


def _one_by_one(stored: Stored, records: Iterable[bytes], kept: Collector) -> list[str]:
    """Fills `kept`, and gives the features that cannot be decoded."""
    failed = list[str]()
    for record in records if kept.features else ():
        if not kept.count:
            failed = [f.name for f in kept.features if not _decodes(stored, f, record)]
            kept.features = [f for f in kept.features if f.name not in failed]
        values = _decoded(stored, kept.features, record)
        kept.add({name: [value] for name, value in values.items()}, 1, len(record))
        if not kept.features:
            break
    return failed


def _at(stored: Stored, selection: Selection, rows: np.ndarray, kept: Collector) -> list[str]:
    """As `_one_by_one`, but in batches where the loader's kernels do all the work."""
    if not _are_quick(kept.features) or any(f.optional for f in kept.features):
        records = (selection.read(row).as_bytes()[0] for row in rows[:, None])
        return _one_by_one(stored, records, kept)
    decoder = functools.cache(lambda features: Decoder(selection, features))
    step = max(1, _BATCH_BYTES // max(1, selection.record_bytes))
    for start in range(0, len(rows), step):
        if not kept.features:
            break
        some = rows[start : start + step]
        read = listed_by_feature(decoder(tuple(kept.features)).read(some))
        kept.add(read, len(some), len(some) * selection.record_bytes)
    return []
