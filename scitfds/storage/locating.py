"""Finding the folder of a built dataset, as TFDS lays them out."""

import fnmatch
import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import cast

from scitfds.errors import DatasetError, UsageError
from scitfds.support.types import PathLike

INFO_FILE = "dataset_info.json"
VERSIONS_FILE = "scitfds_versions.json"
FIRST_VERSION = "1.0.0"
_VERSION = re.compile(r"(0|[1-9]\d*)\.(0|[1-9]\d*)\.(0|[1-9]\d*)")
_VERSION_PATTERN = re.compile(r"(\d+|\*)\.(\d+|\*)\.(\d+|\*)")

# Once TFDS is imported this is its own list, which `tfds.core.add_data_dir` extends.
default_data_dirs: Callable[[], list[str]] = lambda: [  # noqa: E731
    os.environ.get("TFDS_DATA_DIR", "~/tensorflow_datasets")
]


def is_url(location: PathLike) -> bool:
    return "://" in os.fspath(location).removeprefix("file://")


def path_of(location: PathLike) -> Path:
    """A local path or, for a URL, the look-alike that TFDS reads buckets with."""
    text = os.fspath(location).removeprefix("file://")
    if not is_url(text):
        return Path(os.path.abspath(os.path.expanduser(text)))
    from etils import epath

    try:
        return cast(Path, epath.Path(text))
    except KeyError as error:  # an unknown scheme
        advice = "Use a mounted folder, gs:// or s3://."
        raise UsageError(f"TFDS cannot read {text}. {advice}") from error


def find_folder(name: PathLike, data_dir: PathLike | None) -> str:
    """For `name[/config][:version]`, or a dataset's own folder."""
    if (path_of(name) / INFO_FILE).exists():
        return os.fspath(path_of(name))
    full, _, wanted = os.fspath(name).partition(":")
    if wanted and not _VERSION_PATTERN.fullmatch(wanted) and not is_url(name):
        raise UsageError(f"'{wanted}' is not a version such as 1.0.0 or 1.*.*.")
    roots = [path_of(root) for root in ([data_dir] if data_dir else default_data_dirs())]
    for root in roots:
        base = root / full
        settings = base / ".config" / "metadata.json"
        if settings.exists():
            base /= json.loads(settings.read_text())["default_config_name"]
        if built := [v for v in built_versions(base) if fnmatch.fnmatchcase(v, wanted or "*")]:
            return os.fspath(base / built[-1])
    there = [found for root in roots for found in list_names(root)]
    remedy = "Build it first (`scitfds build` or `scitfds convert`), or pass the right data_dir."
    listing = f" (it has: {', '.join(there[:12])})" if there else ""
    cause = f"no dataset '{os.fspath(name)}' is built here{listing}"
    raise DatasetError(", ".join(map(os.fspath, roots)), cause, remedy)


def _subfolders(folder: Path) -> list[Path]:
    try:
        return sorted(child for child in folder.iterdir() if child.is_dir())
    except OSError:
        return []


def built_versions(folder: Path) -> list[str]:
    """Oldest first."""
    built = (c for c in _subfolders(folder) if _VERSION.fullmatch(c.name))
    names = [child.name for child in built if (child / INFO_FILE).exists()]
    return sorted(names, key=lambda name: tuple(map(int, name.split("."))))


def list_names(data_dir: PathLike) -> list[str]:
    """Every dataset built in `data_dir`, as `name[/config]:version`."""
    names = []
    for dataset in _subfolders(path_of(data_dir)):
        if dataset.name != "downloads":
            homes = {dataset.name: dataset}
            homes |= {f"{dataset.name}/{config.name}": config for config in _subfolders(dataset)}
            names += [f"{n}:{v}" for n, home in homes.items() for v in built_versions(home)]
    return names
