"""Where in its sources each example came from. docs/format.md describes the two files."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from scitfds.errors import DatasetError
from scitfds.storage.offsets import load_array
from scitfds.storage.remote import Location
from scitfds.storage.schema import Feature
from scitfds.storage.tfrecord.framing import MIXED, file_xxh128

# What `origin=True` adds to an example.
ORIGINS = (Feature(("origin_file",), "strings"), Feature(("origin_row",), "ints", np.dtype("i8")))


def origin_paths(folder: Path, split: str) -> tuple[Path, Path]:
    """Of each example's file number and row, and of the files' names."""
    return folder / f"scitfds_origins-{split}.npy", folder / f"scitfds_origins-{split}.json"


def read_origins(
    folder: Location, digests: Mapping[str, str], split: str
) -> tuple[np.ndarray, list[str]]:
    places, names = (folder / path.name for path in origin_paths(Path(), split))
    remedy = "Rebuild it with scitfds and --overwrite."
    for path in (places, names):
        if path.name not in digests:
            raise DatasetError(folder, "it was built without its examples' origins", remedy)
        try:
            digest = file_xxh128(path)
        except FileNotFoundError:
            digest = None
        if digest != digests[path.name]:
            raise DatasetError(path, "it is missing or altered", MIXED)
    return load_array(places), json.loads(names.read_bytes())
