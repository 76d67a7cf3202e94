"""Which files in a dataset's folder a build wrote. It replaces those, and keeps all others."""

import contextlib
import json
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from scitfds.errors import DatasetError
from scitfds.storage.locating import DESCRIPTIONS, INFO_FILE
from scitfds.storage.manifest import FILENAME, read_manifest

_OWN_NAME = re.compile(
    r"scitfds_(manifest\.json|offsets-\w+\.npy|checksums-\w+\.bin|origins-\w+\.(npy|json)"
    r"|static_checksums\.bin)"
)
_SHARD = re.compile(r"\w+-\w+\.(tfrecord|array_record|riegeli|parquet)-\d{5,}-of-\d{5,}")


def names_in(folder: Path) -> set[str]:
    return {path.name for path in folder.iterdir()} if folder.is_dir() else set()


def written_files(folder: Path, needed: Collection[str] = DESCRIPTIONS) -> set[str]:
    """Where no manifest lists them, the names that the new dataset `needed` count as a build's."""
    present, manifest = names_in(folder), None
    with contextlib.suppress(DatasetError):
        manifest = read_manifest(folder)
    own = set(filter(_OWN_NAME.fullmatch, present))
    if manifest:
        data = (file.name for file in manifest.data_files)
        own |= {FILENAME, *data, *(manifest.files or needed)}
    elif own or _has_our_metadata(folder):
        own |= {*filter(_SHARD.fullmatch, present), *needed}
    return {name for name in own & present if not (folder / name).is_dir()}


def _has_our_metadata(folder: Path) -> bool:
    try:
        marked = "synthetic" in json.loads((folder / "metadata.json").read_bytes())
    except (OSError, ValueError, TypeError):
        return False
    return marked and (folder / INFO_FILE).exists()


def check_room(
    folder: Path, needed: Collection[str] = DESCRIPTIONS, sources: Iterable[Path] = ()
) -> None:
    """Refuses to put a dataset where it would displace a source, or a file that no build wrote."""
    written = written_files(folder, needed)
    if taken := (names_in(folder) - written).intersection(needed):
        cause = "the dataset needs this name, and scitfds did not write what is there"
        raise DatasetError(
            folder / min(taken), cause, "Move it away, or choose another --data_dir."
        )
    replaced = {(folder / name).resolve() for name in written}
    for source in sources if replaced else ():
        if source.name in written and source.resolve() in replaced:
            cause = "it is a source, and also part of the dataset that this build would replace"
            raise DatasetError(source, cause, "Choose another --name or --data_dir.")
