"""Opening HDF5 files and checking their headers."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401  (registers Blosc, Zstandard, LZ4 and others with HDF5)
import numpy as np

from scitfds.errors import SourceError
from scitfds.support.types import PathLike

SYNTHETIC_ATTRIBUTE = "synthetic"
REPLACE_IT = "Copy or download the file again, or move it out of the source folder."
_MAX_VIRTUAL_DEPTH = 8
_KIND_NAMES = {"b": "bool", "i": "integer", "u": "integer", "f": "float", "S": "text", "O": "text"}


@contextlib.contextmanager
def open_file(path: PathLike) -> Iterator[h5py.File]:
    """Opens a file for reading without locking it, which many cluster file systems forbid."""
    try:
        file = _open(os.fspath(path))
    except OSError as error:
        raise _explain(Path(path), error) from error
    with file:
        yield file


def _open(path: str) -> h5py.File:
    try:
        return h5py.File(path, "r", locking=False)
    except OSError as error:
        if "locking" not in str(error):
            raise
        # This process has the file open already, and HDF5 wants the same flags again.
        return h5py.File(path, "r")


def _explain(path: Path, error: OSError) -> SourceError:
    if not path.exists():
        return SourceError(path, "no such file", "Check the path, and any link in it.")
    if not os.access(path, os.R_OK):
        return SourceError(path, "permission denied", "Make the file readable.")
    if "truncated" in str(error):
        return SourceError(path, "the HDF5 file is truncated", REPLACE_IT)
    if "signature not found" in str(error) or path.is_dir():
        return SourceError(path, "not an HDF5 file", REPLACE_IT)
    if "already open for write" in str(error):
        remedy = "Wait for the writer to finish or, if it crashed, run `h5clear -s` on the file."
        return SourceError(path, "the file is marked as open for writing", remedy)
    return SourceError(path, f"HDF5 cannot open it ({error})", REPLACE_IT)


def is_synthetic(file: h5py.File) -> bool:
    mark = file.attrs.get(SYNTHETIC_ATTRIBUTE, False)
    return isinstance(mark, bool | np.bool_ | np.integer) and bool(mark)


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
        dataset = file.get(key)
        if not isinstance(dataset, h5py.Dataset):
            found = ", ".join(list(file)[:12]) or "nothing"
            raise SourceError(file.filename, f"no array '{key}' (it holds: {found})", remedy)
    except (OSError, RuntimeError) as error:
        raise SourceError(file.filename, f"'{key}' is damaged ({error})", REPLACE_IT) from error
    if shape is not None and not _fits(dataset.shape, shape):
        wanted = ", ".join("N" if length is None else str(length) for length in shape)
        cause = f"'{key}' has shape {dataset.shape}, not ({wanted})"
        raise SourceError(file.filename, cause, remedy)
    if kinds and dataset.dtype.kind not in kinds:
        wanted = " or ".join(dict.fromkeys(_KIND_NAMES.get(kind, kind) for kind in kinds))
        raise SourceError(file.filename, f"'{key}' has dtype {dataset.dtype}, not {wanted}", remedy)
    check_readable(dataset)
    return dataset


def _fits(actual: tuple[int, ...] | None, wanted: Sequence[int | None]) -> bool:
    if actual is None or len(actual) != len(wanted):
        return False
    return all(want in (None, got) for got, want in zip(actual, wanted, strict=True))


def check_readable(dataset: h5py.Dataset, _depth: int = 0) -> list[Path]:
    """Refuses an array that HDF5 would fail on or fill in. Returns the other files it needs."""
    here = Path(dataset.file.filename)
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
    if dataset.is_virtual:
        return _check_virtual_sources(dataset, here, _depth)
    return _check_raw_files(dataset, here)


def _check_raw_files(dataset: h5py.Dataset, here: Path) -> list[Path]:
    # HDF5 looks for external storage in the working directory, and pads a short file with zeros.
    needed, unplaced = [], dataset.nbytes if dataset.external else 0
    for name, offset, size in dataset.external or ():
        path, used = Path(name).absolute(), min(size, unplaced)
        unplaced -= used
        if used and (not path.is_file() or path.stat().st_size < offset + used):
            cause = f"'{dataset.name}' keeps its values in {name}, which is missing or too short"
            raise SourceError(here, cause, "Restore it, and run from the folder that holds it.")
        needed += [path] if used else []
    return needed


def _check_virtual_sources(dataset: h5py.Dataset, here: Path, depth: int) -> list[Path]:
    def refusal(cause: str) -> SourceError:
        remedy = "Restore its sources: HDF5 would return fill values in their place."
        return SourceError(here, f"the virtual dataset '{dataset.name}' {cause}", remedy)

    if depth >= _MAX_VIRTUAL_DEPTH:
        raise refusal(f"is in a cycle, or nested deeper than {_MAX_VIRTUAL_DEPTH}")
    properties = dataset.id.get_create_plist()
    needed: list[Path] = []
    for place in range(properties.get_virtual_count()):
        name, key = properties.get_virtual_filename(place), properties.get_virtual_dsetname(place)
        if "%b" in name or "%b" in key:  # a numbered series, which ends where its files do
            continue
        name = name.replace("%%", "%")
        candidates = [here.parent / name, Path(name), here.parent / Path(name).name]
        path = here if name == "." else next(filter(Path.is_file, candidates), None)
        if path is None:
            raise refusal(f"needs {name}, which is gone")
        with open_file(path) as file:
            source = file.get(key)
            if not isinstance(source, h5py.Dataset):
                raise refusal(f"needs '{key}' in {path}, which is gone")
            needed += [path, *check_readable(source, depth + 1)]
    return [path for path in dict.fromkeys(needed) if path != here]
