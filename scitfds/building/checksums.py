"""Comparing source files with the published values in checksums/."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tensorflow_datasets.core.download.checksums import UrlInfo

from scitfds.support.console import progress, warn
from scitfds.support.machine import usable_cores

_PACKAGE = Path(__file__).parents[1]
_PIECE_BYTES = 4 << 20
_SHOWN = 3


def checksums_file(name: str) -> Path:
    """A wheel has the folder inside the package, and a checkout beside it."""
    installed = _PACKAGE / "checksums"
    return (installed if installed.is_dir() else _PACKAGE.parent / "checksums") / f"{name}.tsv"


def matches(path: Path, known: Iterable[UrlInfo]) -> bool:
    """Whether a file is one of TFDS's `UrlInfo`s. It is read only if its size fits."""
    size = path.stat().st_size
    wanted = {info.checksum for info in known if info.size == size}
    return bool(wanted) and file_digests([path], "sha256")[0] in wanted


def differing_members(tsv: Path, paths: Mapping[str, Path]) -> list[str]:
    """The names whose files lack the MD5 that is listed beside `tsv`."""
    lines = tsv.with_suffix(".md5").read_text().splitlines()
    published = {name: digest for digest, name in map(str.split, lines)}
    names = [name for name in paths if name in published]
    digests = file_digests([paths[name] for name in names], "md5")
    return [name for name, digest in zip(names, digests, strict=True) if digest != published[name]]


def file_digests(paths: Sequence[Path], algorithm: str) -> list[str]:
    def digest(path: Path) -> str:
        state = hashlib.new(algorithm, usedforsecurity=False)
        with open(path, "rb") as file:
            while piece := file.read(_PIECE_BYTES):
                state.update(piece)
                bar.update(len(piece) >> 20)
        return state.hexdigest()

    total = sum(path.stat().st_size >> 20 for path in paths)
    with progress("Checking", total, "MiB") as bar, ThreadPoolExecutor(usable_cores()) as pool:
        return list(pool.map(digest, paths))


def describe(names: Sequence[str]) -> str:
    more = f" and {len(names) - _SHOWN} more" if len(names) > _SHOWN else ""
    verb = "differs" if len(names) == 1 else "differ"
    return f"{', '.join(names[:_SHOWN])}{more} {verb} from the known checksum"


def mark_mismatches(where: Path, names: Sequence[str]) -> dict[str, list[str]]:
    """Warns of hand-placed files that differ. Returns the notes for the manifest."""
    if not names:
        return {}
    advice = "That is expected of a subset; otherwise, fetch the data again."
    warn(f"{where}: {describe(names)}. {advice} The manifest records it.")
    return {"checksum_mismatches": list(names)}
