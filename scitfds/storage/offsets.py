"""The file that says where each record of a split begins. docs/format.md describes it."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from scitfds.storage.manifest import Split
from scitfds.storage.tfrecord.framing import FRAME_BYTES

_MAPPED_BYTES = 16 << 20


def write_offsets(folder: Path, split: str, count: int, lengths: Iterable[np.ndarray]) -> str:
    """Saves `count + 1` offsets into the split's shards laid end to end. Returns the file name."""
    name = f"scitfds_offsets-{split}.npy"
    with open(folder / name, "wb") as file:
        header = {"descr": "<i8", "fortran_order": False, "shape": (count + 1,)}
        np.lib.format.write_array_header_1_0(file, header)
        ends = np.zeros(1, "<i8")
        file.write(ends.data)
        for some in lengths:
            ends = ends[-1] + np.cumsum(some.astype("<i8") + FRAME_BYTES)
            file.write(ends.data)
    return name


def read_offsets(folder: Path, split: Split) -> np.ndarray | None:
    """None if they are missing, or do not fit the shards."""
    if split.offsets is None:
        return None
    path = folder / split.offsets
    try:
        # Mapped copy-on-write, since a read-only array would need kernels of its own.
        mapped = path.stat().st_size > _MAPPED_BYTES
        offsets = np.asarray(np.load(path, "c" if mapped else None, allow_pickle=False))
    except (OSError, ValueError, EOFError):
        return None
    firsts = np.cumsum([0, *(shard.num_examples for shard in split.shards)])
    if offsets.dtype != np.int64 or offsets.shape != (firsts[-1] + 1,):
        return None
    fits = np.diff(offsets[firsts]).tolist() == [shard.size for shard in split.shards]
    return offsets if fits else None
