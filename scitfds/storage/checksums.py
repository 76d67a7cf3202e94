"""The file of sums that ties a split's records and blocks to their build. See docs/format.md."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import xxhash

from scitfds.errors import DatasetError
from scitfds.storage.manifest import ManifestSplit, Shard
from scitfds.storage.object_client import Forbidden
from scitfds.storage.offsets import MAPPED_BYTES
from scitfds.storage.remote import Location, RemotePath
from scitfds.storage.tfrecord.framing import MIXED, PIECE_BYTES
from scitfds.support.files import atomic_path

_MAGIC = b"SCISUMS1"
_ENTRY = np.dtype(
    [
        ("xxh128", "V16"),
        ("sums_digest", "<u8"),
        ("sizes_digest", "<u8"),
        ("group", "<u2"),
        ("width", "<u2"),
        ("block", "<u4"),
    ]
)
_DIGEST_BYTES = 8
BLOCK_SUM_BYTES = 4
STATIC_CHECKSUMS = "scitfds_static_checksums.bin"
FACTOR = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio
UNCHECKED = "To read it as plain TFDS data, without these checks, delete its scitfds_* files."


class ShardSums(NamedTuple):
    """How one shard is summed. All is 0 for a shard that an earlier release wrote."""

    xxh128: bytes
    sums_digest: int = 0
    sizes_digest: int = 0  # of its frames' sizes, which confirms the offsets
    group: int = 0  # records to a sum
    width: int = 0  # bytes in that sum
    block: int = 0  # bytes to a block's sum, or 0 if its records are only read whole

    @property
    def salt(self) -> int:
        """So that no sum of another build fits, even one that arrives in mid-run."""
        return int.from_bytes(self.xxh128[-4:], "big")

    def salted(self, sums: np.ndarray) -> np.ndarray:
        return sums ^ np.array(self.salt).astype(sums.dtype)

    def record_bytes(self, shard: Shard) -> int:
        return self.group and -(-shard.num_examples // self.group) * self.width

    def block_bytes(self, shard: Shard) -> int:
        return self.block and (-(-shard.size // self.block) + 1) * BLOCK_SUM_BYTES


def record_sums(crcs: np.ndarray, group: int, width: int) -> np.ndarray:
    """From the CRCs that end some frames: a sum, not yet salted, for each `group` and the rest."""
    states = np.zeros(-(-len(crcs) // group), np.uint64)
    for member in range(group):
        some = crcs[member::group]
        states[: len(some)] = (states[: len(some)] + some) * np.uint64(FACTOR)
    return (states >> np.uint64(64 - 8 * width)).astype(f"<u{width}")


class Checksums:
    """Those of some shards, by number. Only the sums of records are held, or mapped.

    Attributes:
        places: For each shard, where the sums of its records and of its blocks are in the file.
    """

    def __init__(self, path: Location, shards: Sequence[Shard]) -> None:
        """`shards` are all that the file is for. One whose `xxh128` is empty may have any."""
        self.path, self.shards = path, shards
        size = len(_MAGIC) + _ENTRY.itemsize * len(shards)
        self.sums = _head(path, size + _DIGEST_BYTES + 4 * sum(s.num_examples for s in shards))
        header = self.sums[:size].tobytes()
        if self.sums[size:][:_DIGEST_BYTES].tobytes() != xxhash.xxh3_64_digest(header):
            raise self.refusal()
        self.entries = [
            ShardSums(*e) for e in np.frombuffer(header[len(_MAGIC) :], _ENTRY).tolist()
        ]
        pairs = zip(self.entries, shards, strict=True)
        if any(shard.xxh128 not in ("", entry.xxh128.hex()) for entry, shard in pairs):
            raise self.refusal()
        sizes = [
            *map(ShardSums.record_bytes, self.entries, shards),
            *map(ShardSums.block_bytes, self.entries, shards),
        ]
        *places, _ = itertools.accumulate(sizes, initial=size + _DIGEST_BYTES)
        self.places = np.reshape(places, (2, -1)).T
        if len(self.sums) < places[len(shards)]:
            raise self.refusal()

    def refusal(self) -> DatasetError:
        cause = "it is damaged, or from another build than the manifest"
        return DatasetError(self.path, cause, f"{MIXED} {UNCHECKED}")

    def confirm(self, shard: int, group: int, crcs: np.ndarray) -> bool:
        """Whether the frames of a shard's group of this number end in these CRCs."""
        entry = self.entries[shard]
        stored = self.sums[self.places[shard, 0] + group * entry.width :][: entry.width]
        return entry.salted(record_sums(crcs, entry.group, entry.width)).tobytes() == bytes(stored)

    def section(self, shard: int, of_blocks: bool) -> Iterator[bytes]:
        """A shard's sums of one kind, as they are stored."""
        size_of = ShardSums.block_bytes if of_blocks else ShardSums.record_bytes
        size = size_of(self.entries[shard], self.shards[shard])
        with open_binary(self.path) as file:
            file.seek(int(self.places[shard, int(of_blocks)]))
            for done in range(0, size, PIECE_BYTES):
                yield file.read(min(PIECE_BYTES, size - done))

    def are_intact(self, shard: int) -> bool:
        digest, entry = xxhash.xxh3_64(), self.entries[shard]
        with contextlib.suppress(OSError):
            for piece in itertools.chain(self.section(shard, False), self.section(shard, True)):
                digest.update(piece)
        return not entry.group or digest.intdigest() == entry.sums_digest

    def fit_offsets(self, shard: int, offsets: np.ndarray) -> bool:
        """Whether these are where the shard's frames start, and then its end."""
        digest, entry = xxhash.xxh3_64(), self.entries[shard]
        for first in range(0, len(offsets) - 1, PIECE_BYTES):
            digest.update(np.diff(offsets[first : first + PIECE_BYTES + 1]).data)
        return not entry.group or digest.intdigest() == entry.sizes_digest


def checksums_file(split: str) -> str:
    return f"scitfds_checksums-{split}.bin"


def open_binary(path: Location) -> IO[bytes]:
    return path.open() if isinstance(path, RemotePath) else path.open("rb")


def _head(path: Location, most: int) -> np.ndarray:
    if isinstance(path, RemotePath):
        return np.array(path.read_range(0, most), np.uint8)
    if isinstance(path, Path) and (most := min(most, path.stat().st_size)) > MAPPED_BYTES:
        return np.asarray(np.memmap(path, np.uint8, "c", shape=most))
    if not path.exists():  # TFDS's paths into buckets would raise TensorFlow's own error
        raise FileNotFoundError(path)
    with path.open("rb") as file:
        return np.frombuffer(bytearray(file.read(most)), np.uint8)


def read_checksums(folder: Location, split: ManifestSplit) -> Checksums | None:
    """None if the split never had any, or their file is not there."""
    if split.checksums is None:
        return None
    path = folder / split.checksums
    try:
        return Checksums(path, split.shards)
    except FileNotFoundError:
        return None
    except Forbidden:  # as some servers say of any file that they lack
        if path.exists():
            raise
        return None
    except OSError as error:
        cause = f"it cannot be read ({error.strerror})"
        raise DatasetError(path, cause, f"{MIXED} {UNCHECKED}") from error


def is_sound(path: Path, shards: Sequence[Shard]) -> bool:
    """Whether it is there, undamaged, and for these shards."""
    try:
        return all(map(Checksums(path, shards).are_intact, range(len(shards))))
    except (OSError, DatasetError):
        return False


def write_sums(path: Path, entries: Sequence[ShardSums], sums: Iterable[bytes]) -> None:
    """`sums` are those of every shard's records, and then those of every shard's blocks."""
    header = _MAGIC + np.array(entries, _ENTRY).tobytes()
    with atomic_path(path) as temporary, open(temporary, "wb") as file:
        file.writelines(itertools.chain([header, xxhash.xxh3_64_digest(header)], sums))


def join_checksums(
    folder: Path, split: str, sides: Sequence[tuple[Sequence[Shard], Checksums | None]]
) -> str:
    """Saves the sums of some runs of shards, laid end to end. Returns the file's name."""
    entries: list[ShardSums] = []
    for shards, sums in sides:
        entries += sums.entries if sums else [ShardSums(bytes.fromhex(s.xxh128)) for s in shards]
    pieces = (
        piece
        for of_blocks, (shards, sums) in itertools.product((False, True), sides)
        if sums
        for shard in range(len(shards))
        for piece in sums.section(shard, of_blocks)
    )
    write_sums(folder / (name := checksums_file(split)), entries, pieces)
    return name
