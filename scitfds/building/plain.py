"""The plain flow: TFDS's own encoding, shuffling and writing, on one thread.

It is the oracle that the parallel flow is tested against.
"""

import contextlib
import itertools
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import tensorflow_datasets as tfds

from scitfds.building.buildable import Buildable, is_ordered
from scitfds.building.encoding import compress
from scitfds.building.generation import blaming, columns_of, conform_column
from scitfds.building.origins import part_counts, write_origins
from scitfds.building.shards import describe_and_sum, describe_shard, file_starts, gather_checksums
from scitfds.errors import UsageError
from scitfds.formats.parts import Key, Keyed, Part, Sources
from scitfds.storage.manifest import ManifestSplit, Shard
from scitfds.storage.offsets import write_offsets
from scitfds.storage.tfrecord.framing import record_lengths
from scitfds.support import nests
from scitfds.tf import tfds_private
from scitfds.tf.leaves import leaves_of


def checked_examples(builder: Buildable, part: Part) -> Iterator[Keyed]:
    """The part's examples, one by one, past the same checks as in the parallel flow."""
    leaves = leaves_of(builder.info.features)
    paths = [leaf.path for leaf in leaves]
    with blaming(part):
        for keys, columns in columns_of(builder, part):
            keys = keys.tolist() if isinstance(keys, np.ndarray) else keys
            checked = itertools.starmap(conform_column, zip(leaves, columns, strict=True))
            for key, *values in zip(keys, *checked, strict=True):
                yield key, nests.nest(dict(zip(paths, values, strict=True)))


def split_examples(
    builder: Buildable, splits: Mapping[str, Sequence[Part]], ordered: bool
) -> tuple[dict[str, Iterator[Keyed]], dict[str, list[list[Key]]]]:
    """The examples of each split that has any, and the keys that each part has given so far."""
    keys: dict[str, list[list[Key]]] = {name: [[] for _ in some] for name, some in splits.items()}

    def generate(name: str) -> Iterator[Keyed]:
        rows = itertools.count()
        for number, part in enumerate(splits[name]):
            for key, example in checked_examples(builder, part):
                keys[name][number].append(key)
                # Without shuffling TFDS sorts by key, and only the row number keeps source order.
                yield next(rows) if ordered else key, example

    examples: dict[str, Iterator[Keyed]] = {}
    for name in splits:
        if first := next(rest := generate(name), None):
            examples[name] = itertools.chain([first], rest)
    return examples, keys


def build_splits(
    builder: Buildable,
    splits: Mapping[str, Sequence[Part]],
    sources: Sources,
    config: tfds.download.DownloadConfig,
    folder: Path,
) -> dict[str, ManifestSplit]:
    ordered = is_ordered(builder, config)
    examples, keys = split_examples(builder, splits, ordered)
    with contextlib.ExitStack() as stack:
        stack.enter_context(tfds_private.replaced(builder, "_split_generators", lambda _: examples))
        # One compressor for both flows, or their sizes and so their shard counts would differ.
        for leaf in leaves_of(builder.info.features):
            if leaf.storage == "zlib":
                stack.enter_context(tfds_private.replaced(leaf.feature, "encode_example", compress))
        try:
            infos = tfds_private.generate_splits(builder, folder, config)
        except AssertionError as error:  # duplicate keys, or more shards than examples
            raise UsageError(f"{error} Check the builder's keys and --num_shards.") from error
    described = {}
    for info in infos:
        name, paths = info.name, [folder / file for file in info.filenames]
        offsets = checksums = None
        if builder.info.file_format.value == "tfrecord":
            lengths = [np.fromiter(record_lengths(path), np.int64) for path in paths]
            offsets = write_offsets(folder, name, info.num_examples, lengths)
            shards, checksums = _summed(folder, name, paths, lengths)
        else:
            shards = list(map(describe_shard, paths, info.shard_lengths))
        sizes, limit = list(map(len, keys[name])), config.max_examples_per_split
        starts = file_starts(zip(splits[name], sizes, strict=True)) if ordered else []
        if (counts := part_counts(splits[name], sizes, limit)) is not None:
            order = np.arange(sum(counts))
            if not ordered:
                given = itertools.islice(itertools.chain(*keys[name]), limit)
                hashes = np.array([*map(tfds_private.key_hasher(name), given)], object)
                order = np.unique(hashes, return_index=True)[1]
            counted = zip(splits[name], counts, strict=True)
            write_origins(builder, sources, folder, name, counted, (len(order), [order]))
        described[name] = ManifestSplit(shards, int(info.num_bytes), offsets, starts, checksums)
    return described


def _summed(
    folder: Path, split: str, paths: Sequence[Path], lengths: Sequence[np.ndarray]
) -> tuple[list[Shard], str]:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        sums = Path(scratch).joinpath
        shards = [
            describe_and_sum(path, len(some), path.name, [some], sums(path.name))
            for path, some in zip(paths, lengths, strict=True)
        ]
        return shards, gather_checksums(folder, split, shards, sums)
