"""Whether an array is what a reader expects, and whether real values stand behind all of it."""

import collections
import contextlib
import dataclasses
import functools
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import h5py
from h5py._objects import phil

from scitfds.errors import SourceError
from scitfds.formats.attributes import Attributes
from scitfds.formats.hdf5 import virtual
from scitfds.formats.hdf5.files import RAISE_THE_LIMIT, attributes_of, get, unreadable
from scitfds.support.console import warn

_MAX_VIRTUAL_DEPTH = 8
# More than the other threads of a build close in the moment between a read and its check.
_SPARE_DESCRIPTORS = 16
_KIND_NAMES = {"b": "bool", "i": "integer", "u": "integer", "f": "float", "S": "text", "O": "text"}

_checked_here: set[tuple[str, str]] = set()


@dataclasses.dataclass
class Backing:
    """What stands behind an array."""

    files: list[Path] = dataclasses.field(default_factory=list)  # its own may be among them
    gaps: list[str] = dataclasses.field(default_factory=list)  # notices of fill values
    attributes: dict[str, Attributes] = dataclasses.field(default_factory=dict)  # by source


def require(
    file: h5py.File, key: str, shape: Sequence[int | None] | None = None, kinds: str = ""
) -> h5py.Dataset:
    """The readable array `key`, or an error that says how the file differs.

    Args:
        shape: The expected shape, with None for any length.
        kinds: The accepted NumPy dtype kinds, such as "iu" for integers. Default: any.
    """
    remedy = "Fix the file or move it away; `scitfds convert` takes other layouts."
    try:
        dataset = get(file, key)
        if not isinstance(dataset, h5py.Dataset):
            found = ", ".join(list(file)[:12]) or "nothing"
            raise SourceError(file.filename, f"no array '{key}' (it holds: {found})", remedy)
    except (OSError, RuntimeError) as error:
        raise unreadable(file, f"'{key}'", error) from error
    if shape is not None and not _fits(dataset.shape, shape):
        wanted = ", ".join("N" if length is None else str(length) for length in shape)
        cause = f"'{key}' has shape {dataset.shape}, not ({wanted})"
        raise SourceError(file.filename, cause, remedy)
    if kinds and dataset.dtype.kind not in kinds:
        wanted = " or ".join(dict.fromkeys(_KIND_NAMES.get(kind, kind) for kind in kinds))
        raise SourceError(file.filename, f"'{key}' has dtype {dataset.dtype}, not {wanted}", remedy)
    for gap in check_readable(dataset).gaps:
        warn(gap)
    return dataset


def _fits(actual: tuple[int, ...] | None, wanted: Sequence[int | None]) -> bool:
    if actual is None or len(actual) != len(wanted):
        return False
    return all(want in (None, got) for got, want in zip(actual, wanted, strict=True))


def check_readable(dataset: h5py.Dataset, _depth: int = 0) -> Backing:
    """Refuses an array that HDF5 would fail on, or fill in where it once had values."""
    here = _path_named(h5py.h5f.get_name(dataset.id))
    properties = dataset.id.get_create_plist()
    for place in range(properties.get_nfilters()):
        code, _, _, name = properties.get_filter(place)
        if not h5py.h5z.filter_avail(code):
            raise SourceError(
                here,
                f"'{dataset.name}' is compressed with the filter {name.decode(errors='replace')} "
                f"(id {code}), which neither h5py nor hdf5plugin has",
                "Rewrite it with gzip (`ptrepack --complib=zlib` or `h5repack -f GZIP=4`), or "
                "point HDF5_PLUGIN_PATH at the filter.",
            )
    if properties.get_external_count():
        return Backing(_raw_files(dataset, here))
    if properties.get_layout() != h5py.h5d.VIRTUAL:
        return Backing(gaps=[f"{here}: {gap}." for gap in _unwritten(dataset)])
    if _depth >= _MAX_VIRTUAL_DEPTH:
        raise virtual.refusal(dataset, f"is in a cycle, or nested deeper than {_MAX_VIRTUAL_DEPTH}")
    backing, seen = Backing(), set()
    for source in virtual.sources_of(dataset):
        if (name := (source.file.filename, source.name)) not in seen:
            seen.add(name)
            below = check_readable(source, _depth + 1)
            backing.files += [Path(source.file.filename), *below.files]
            backing.gaps += below.gaps
            own = {"".join(name): attributes_of(source)}
            backing.attributes |= below.attributes if source.is_virtual else own
    if count := virtual.unmapped_values(dataset):
        backing.gaps.append(
            f"{here}: {count:,} of the {dataset.size:,} values of '{dataset.name}' are mapped to "
            "no source, so they are fill values."
        )
    return backing


@functools.lru_cache(maxsize=16)  # `dataset.file` takes as long as all the checks
def _path_named(name: bytes) -> Path:
    return Path(os.fsdecode(name))


def _raw_files(dataset: h5py.Dataset, here: Path) -> list[Path]:
    # HDF5 looks under HDF5_EXTFILE_PREFIX, or else in the working directory. It pads with zeros.
    folder = os.fsdecode(dataset.id.get_access_plist().get_efile_prefix())
    needed, unplaced = [], dataset.nbytes
    for name, offset, size in dataset.external:
        path, used = Path(folder, name).absolute(), min(size, unplaced)
        unplaced -= used
        if used and (not path.is_file() or path.stat().st_size < offset + used):
            cause = f"'{dataset.name}' keeps its values in {name}, which is missing or too short"
            raise SourceError(here, cause, "Restore it, and run from the folder that holds it.")
        needed += [path] if used else []
    return needed


def _unwritten(dataset: h5py.Dataset) -> Iterator[str]:
    if dataset.id.get_space_status() == h5py.h5d.SPACE_STATUS_ALLOCATED or not dataset.size:
        return
    name, shape, chunks = dataset.name, dataset.shape, dataset.chunks
    if not chunks:
        count = f"all {shape[0]:,} of its rows hold" if shape else "it holds"
        yield f"'{name}' was never written, so {count} only the fill value"
        return
    grid = [-(-length // chunk) for length, chunk in zip(shape, chunks, strict=True)]
    missing = math.prod(grid) - dataset.id.get_num_chunks()
    rows = "some of its rows"
    if reports_chunk_places(dataset):
        written = collections.Counter[int]()
        dataset.id.chunk_iter(lambda chunk: written.update([chunk.chunk_offset[0]]))
        whole = (first for first, count in written.items() if count == math.prod(grid[1:]))
        lacking = shape[0] - sum(min(chunks[0], shape[0] - first) for first in whole)
        rows = f"{lacking:,} of its {shape[0]:,} rows"
    if missing > 0:
        yield (
            f"{missing:,} of the {math.prod(grid):,} chunks of '{name}' were never written, so "
            f"{rows} hold fill values"
        )


def reports_chunk_places(dataset: h5py.Dataset) -> bool:
    """HDF5 misreports them when the only unlimited axis is not the first."""
    misreported = dataset.maxshape.count(None) == 1 and dataset.maxshape[0] is not None
    return hasattr(dataset.id, "chunk_iter") and not misreported


@contextlib.contextmanager
def watched(dataset: h5py.Dataset) -> Iterator[None]:
    """Goes around a read by HDF5, and refuses it if a virtual dataset may have been filled in."""
    if not dataset.is_virtual:
        yield
        return
    # A cluster's worker has its own folder and environment, in which HDF5 looks for sources.
    if (name := (dataset.file.filename, dataset.name)) not in _checked_here:
        check_readable(dataset)
        _checked_here.add(name)
    # HDF5 keeps each source open, so if it ran out of descriptors, they are still used up. Under
    # h5py's lock no other thread closes an HDF5 file.
    with phil, contextlib.ExitStack() as spares:
        try:
            yield
        except OSError as error:
            if "locking" not in str(error):
                raise
            cause = "has a source that this program holds open"
            raise virtual.refusal(dataset, cause, "Close it, and try again.") from error
        try:
            for _ in range(_SPARE_DESCRIPTORS):
                spares.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        except OSError as error:
            cause = "has more sources than this process may hold open"
            raise virtual.refusal(dataset, cause, RAISE_THE_LIMIT) from error
