"""The file that says where each record of a split begins. docs/format.md describes it."""

import io
import tokenize
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import numpy as np

from scitfds.storage.manifest import ManifestSplit
from scitfds.storage.object_client import Forbidden
from scitfds.storage.remote import Location, RemotePath, ask_early
from scitfds.storage.tfrecord.framing import FRAME_BYTES

MAPPED_BYTES = 16 << 20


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


def load_array(path: Location, is_small: bool = False) -> np.ndarray:
    if isinstance(path, RemotePath):
        with io.BytesIO(path.read_bytes()) if is_small else path.open() as file:
            return np.load(file, allow_pickle=False)
    # Mapped copy-on-write, since a read-only array would need kernels of its own.
    mode: Literal["c"] | None = "c" if path.stat().st_size > MAPPED_BYTES else None
    return np.asarray(np.load(path, mode, allow_pickle=False))


def _is_small(split: ManifestSplit) -> bool:
    return 8 * split.num_examples <= MAPPED_BYTES


def expect_offsets(folder: Location, split: ManifestSplit) -> None:
    if split.offsets and _is_small(split):
        ask_early(folder, split.offsets)


def read_offsets(folder: Location, split: ManifestSplit) -> np.ndarray | None:
    """None if they are missing, or do not fit the shards."""
    if split.offsets is None:
        return None
    path = folder / split.offsets
    try:
        offsets = load_array(path, _is_small(split))
    except (OSError, ValueError, EOFError, SyntaxError, tokenize.TokenError):
        return None
    except Forbidden:  # as some servers say of any file that they lack
        if path.exists():
            raise
        return None
    firsts = np.cumsum([0, *(shard.num_examples for shard in split.shards)])
    if offsets.dtype != np.int64 or offsets.shape != (firsts[-1] + 1,):
        return None
    fits = np.diff(offsets[firsts]).tolist() == [shard.size for shard in split.shards]
    return offsets if fits else None
