"""The plain flow: TFDS's own encoding, shuffling and writing, on one thread.

It is the oracle that the parallel flow is tested against.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import tensorflow_datasets as tfds

from scitfds.building.checks import conform_column
from scitfds.building.encoding import compress
from scitfds.building.generation import Keyed, blaming, columns_of
from scitfds.building.offsets import file_starts, write_offsets
from scitfds.errors import UsageError
from scitfds.formats.parts import Part
from scitfds.storage.manifest import Shard, Split
from scitfds.storage.tfrecord.framing import file_xxh128, record_lengths
from scitfds.support import nests
from scitfds.tf import tfds_private
from scitfds.tf.leaves import leaves_of

if TYPE_CHECKING:
    from scitfds.building.builder import PartsBuilder


def checked_examples(builder: PartsBuilder, part: Part) -> Iterator[Keyed]:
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
    builder: PartsBuilder, splits: Mapping[str, Sequence[Part]], ordered: bool
) -> tuple[dict[str, Iterator[Keyed]], dict[str, list[int]]]:
    """The examples of each split that has any, and how many each part has given so far."""
    counts = {name: [0] * len(parts) for name, parts in splits.items()}

    def generate(name: str) -> Iterator[Keyed]:
        rows = itertools.count()
        for number, part in enumerate(splits[name]):
            for key, example in checked_examples(builder, part):
                counts[name][number] += 1
                # Without shuffling TFDS sorts by key, and only the row number keeps source order.
                yield next(rows) if ordered else key, example

    examples: dict[str, Iterator[Keyed]] = {}
    for name in splits:
        if first := next(rest := generate(name), None):
            examples[name] = itertools.chain([first], rest)
    return examples, counts


def build_splits(
    builder: PartsBuilder,
    splits: Mapping[str, Sequence[Part]],
    dl_manager: tfds.download.DownloadManager,
    config: tfds.download.DownloadConfig,
    folder: Path,
) -> dict[str, Split]:
    ordered = bool(builder.info.disable_shuffling or config.nondeterministic_order)
    examples, counts = split_examples(builder, splits, ordered)
    with contextlib.ExitStack() as stack:
        stack.enter_context(tfds_private.replaced(builder, "_split_generators", lambda _: examples))
        # One compressor for both flows, or their sizes and so their shard counts would differ.
        for leaf in leaves_of(builder.info.features):
            if leaf.storage == "zlib":
                stack.enter_context(tfds_private.replaced(leaf.feature, "encode_example", compress))
        try:
            infos = tfds_private.generate_splits(builder, folder, dl_manager, config)
        except AssertionError as error:  # duplicate keys, or more shards than examples
            raise UsageError(f"{error} Check the builder's keys and --num_shards.") from error
    described = {}
    for info in infos:
        counted = zip(splits[info.name], counts[info.name], strict=True)
        starts = file_starts(counted) if ordered else []
        described[info.name] = _describe(info, builder.info.file_format.value, folder, starts)
    return described


def _describe(
    info: tfds.core.SplitInfo, file_format: str, folder: Path, starts: list[int]
) -> Split:
    paths = [folder / name for name in info.filenames]
    shards = [
        Shard(path.name, count, path.stat().st_size, file_xxh128(path))
        for path, count in zip(paths, info.shard_lengths, strict=True)
    ]
    offsets = None
    if file_format == "tfrecord":
        lengths = (np.fromiter(record_lengths(path), np.int64) for path in paths)
        offsets = write_offsets(folder, info.name, info.num_examples, lengths)
    return Split(shards, int(info.num_bytes), offsets, starts)
