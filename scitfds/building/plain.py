"""The plain flow: TFDS's own encoding, shuffling and writing, on one thread.

It is the oracle that the parallel flow is tested against.
"""

import contextlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from scitfds.building.checks import conform_column
from scitfds.building.encoding import compress, raw_bytes
from scitfds.building.generation import blaming, columns_of
from scitfds.building.offsets import write_offsets
from scitfds.building.parallel import file_starts
from scitfds.errors import UsageError
from scitfds.formats.parts import Key, Part
from scitfds.storage.manifest import Shard, Split
from scitfds.storage.tfrecord.framing import file_xxh128, record_lengths
from scitfds.support import nests
from scitfds.tf import tfds_private
from scitfds.tf.leaves import leaves_of


def checked_examples(builder: Any, features: Any, part: Part) -> Iterator[tuple[Key, Any]]:
    """The part's examples, one by one, past the same checks as in the parallel flow."""
    leaves = leaves_of(features)
    with blaming(part):
        for keys, columns in columns_of(builder, features, part):
            keys = keys.tolist() if isinstance(keys, np.ndarray) else keys
            checked = itertools.starmap(conform_column, zip(leaves, columns, strict=True))
            for key, *values in zip(keys, *checked, strict=True):
                paths = (leaf.path for leaf in leaves)
                yield key, nests.nest(dict(zip(paths, values, strict=True)))


class SplitExamples:
    """All examples of a split, counting how many each part gave."""

    def __init__(self, builder: Any, parts: Sequence[Part], ordered: bool) -> None:
        self.counts = [0] * len(parts)
        self._parts = parts
        self._rest = self._generate(builder, ordered)
        self._first = list(itertools.islice(self._rest, 1))

    def _generate(self, builder: Any, ordered: bool) -> Iterator[tuple[Key, Any]]:
        rows = itertools.count()
        for number, part in enumerate(self._parts):
            for key, example in checked_examples(builder, builder.info.features, part):
                self.counts[number] += 1
                # Without shuffling TFDS sorts by key, and only the row number keeps source order.
                yield next(rows) if ordered else key, example

    def __bool__(self) -> bool:
        return bool(self._first)

    def __iter__(self) -> Iterator[tuple[Key, Any]]:
        return itertools.chain(self._first, self._rest)


def split_examples(
    builder: Any, splits: Mapping[str, Sequence[Part]], ordered: bool
) -> dict[str, SplitExamples]:
    every = {name: SplitExamples(builder, parts, ordered) for name, parts in splits.items()}
    return {name: examples for name, examples in every.items() if examples}


def build_splits(
    builder: Any, splits: Mapping[str, Sequence[Part]], dl_manager: Any, config: Any, folder: Path
) -> dict[str, Split]:
    ordered = bool(builder.info.disable_shuffling or config.nondeterministic_order)
    examples = split_examples(builder, splits, ordered)
    with contextlib.ExitStack() as stack:
        stack.enter_context(tfds_private.replaced(builder, "_split_generators", lambda _: examples))
        # One compressor for both flows, or their sizes and so their shard counts would differ.
        for leaf in leaves_of(builder.info.features):
            if leaf.storage == "zlib":
                stack.enter_context(tfds_private.replaced(leaf.feature, "encode_example", _packed))
        try:
            infos = tfds_private.generate_splits(builder, folder, dl_manager, config)
        except AssertionError as error:  # duplicate keys, or more shards than examples
            raise UsageError(f"{error} Check the builder's keys and --num_shards.") from None
    described = {}
    for info in infos:
        counted = zip(splits[info.name], examples[info.name].counts, strict=True)
        starts = file_starts(counted) if ordered else []
        described[info.name] = _describe(info, builder.info.file_format.value, folder, starts)
    return described


def _packed(array: np.ndarray) -> bytes:
    return compress(raw_bytes(array))


def _describe(info: Any, file_format: str, folder: Path, starts: list[int]) -> Split:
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
