"""Finding the folder of a built dataset, as TFDS lays them out."""

import fnmatch
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias, cast

from scitfds.errors import DatasetError, UsageError
from scitfds.storage.object_client import SCHEMES, Client, Forbidden, public
from scitfds.storage.remote import Location, RemotePath, ask_early, read_if_there
from scitfds.support.types import PathLike

INFO_FILE = "dataset_info.json"
VERSIONS_FILE = "scitfds_versions.json"
FIRST_VERSION = "1.0.0"
MANIFEST_FILE = "scitfds_manifest.json"
DESCRIPTIONS = (INFO_FILE, "features.json", "metadata.json")  # TFDS's own
READ_ON_OPENING = (*DESCRIPTIONS, MANIFEST_FILE)
_VERSION = re.compile(r"(0|[1-9]\d*)\.(0|[1-9]\d*)\.(0|[1-9]\d*)")
_VERSION_PATTERN = re.compile(r"(\d+|\*)\.(\d+|\*)\.(\d+|\*)")
_STAND_IN_PATCH = 999_999_999
_SETTINGS = ".config/metadata.json"
_GIVE_A_VERSION_FOLDER = "Give the folder of one version, or a name and its data_dir."
_NAME_IN_FULL = "Check the name and data_dir, or name it in full: NAME[/CONFIG]:VERSION."
# The keyword arguments of `obstore.store.from_url`.
StorageOptions: TypeAlias = Mapping[str, object] | None

# Once TFDS is imported this is its own list, which `tfds.core.add_data_dir` extends.
default_data_dirs: Callable[[], list[str]] = lambda: [  # noqa: E731
    os.environ.get("TFDS_DATA_DIR", "~/tensorflow_datasets")
]


def is_url(location: PathLike) -> bool:
    return "://" in os.fspath(location).removeprefix("file://")


def path_of(location: PathLike, storage_options: StorageOptions = None) -> Location:
    """A URL that is one of TFDS's own paths already stays one, and is read as TFDS reads it."""
    if isinstance(location, RemotePath):
        return location
    text = os.fspath(location).removeprefix("file://")
    if not is_url(text):
        return Path(os.path.abspath(os.path.expanduser(text)))
    if isinstance(location, str) and text.partition("://")[0] in SCHEMES:
        return RemotePath(Client(text, storage_options))
    from etils import epath

    try:
        return cast(Path, epath.Path(text))
    except KeyError:  # an unknown scheme
        known = ", ".join(f"{scheme}://" for scheme in SCHEMES)
        raise UsageError(f"Cannot read {public(text)}. Use a folder, or {known}.") from None


def find_folder(
    name: PathLike, data_dir: PathLike | None, storage_options: StorageOptions = None
) -> Location:
    """For `name[/config][:version]`, or a dataset's own folder."""
    own = path_of(name, storage_options)
    if (own / INFO_FILE).exists():
        return own
    if is_url(name):
        raise DatasetError(own, f"it has no {INFO_FILE} (404 Not Found)", _GIVE_A_VERSION_FOLDER)
    full, _, wanted = os.fspath(name).partition(":")
    if wanted and not _VERSION_PATTERN.fullmatch(wanted):
        raise UsageError(f"'{wanted}' is not a version such as 1.0.0 or 1.*.*.")
    given = [data_dir] if data_dir else default_data_dirs()
    roots = [path_of(root, storage_options) for root in given]
    for root in roots:
        base = root / full
        if (
            found := _asked_for(base, wanted)
            if isinstance(base, RemotePath)
            else _listed(base, wanted)
        ):
            return found
    there = [found for root in roots for found in list_names(root)]
    remedy = (
        "Build it first (`scitfds build` or `scitfds convert`), or pass the right data_dir. For "
        "source files, pass scitfds.open(...)."
    )
    listing = f" (it has: {', '.join(there[:12])})" if there else ""
    if not there and isinstance(roots[0], RemotePath):
        listing, remedy = " (404 Not Found)", _NAME_IN_FULL
    cause = f"no dataset '{os.fspath(name)}' is built here{listing}"
    raise DatasetError(", ".join(map(os.fspath, roots)), cause, remedy)


def _listed(base: Path, wanted: str) -> Path | None:
    if settings := read_if_there(base / _SETTINGS):
        base /= json.loads(settings)["default_config_name"]
    built = fnmatch.filter(built_versions(base), wanted or "*")
    return whereabouts(base / built[-1]) if built else None


def _asked_for(base: RemotePath, wanted: str) -> RemotePath | None:
    """By asking for files by name, since a web server lists no folders."""
    refusals = []

    def described(path: RemotePath) -> dict:
        try:
            content = json.loads(path.read_bytes())
            return content if isinstance(content, dict) else {}
        except Forbidden as error:
            refusals.append(error)
        except (FileNotFoundError, json.JSONDecodeError, UnicodeError):  # or a page that says so
            pass
        return {}

    likely = wanted if _VERSION.fullmatch(wanted) else FIRST_VERSION
    probes = VERSIONS_FILE, f"{likely}/{INFO_FILE}", f"{next_version(likely)}/{INFO_FILE}"
    ask_early(base, _SETTINGS, *probes, *(f"{likely}/{name}" for name in READ_ON_OPENING))
    config = described(base / _SETTINGS).get("default_config_name")
    # A hidden folder is often not copied, or not served.
    for home in [base / config] if config else [base, base / "default"]:
        ask_early(home, *probes)
        known = {likely, wanted.replace("*", "0")}
        if not _VERSION.fullmatch(wanted):
            known.update(folder.name for folder in home.subfolders())
            known.update(described(home / VERSIONS_FILE).get("versions", ()))
        fitting = fnmatch.filter(_in_order(known), wanted or "*")
        built = (v for v in reversed(fitting) if described(home / v / INFO_FILE))
        if version := next(built, None):
            ask_early(home / version, *READ_ON_OPENING)
            # The list may be older than the folders.
            while fnmatch.fnmatch(later := next_version(version), wanted or "*"):
                if not described(home / later / INFO_FILE):
                    break
                version = later
            return home / version
    if telling := [error for error in refusals if _SETTINGS not in error.args[0]]:
        raise telling[0]
    return None


def next_version(version: str) -> str:
    """The one that an append makes."""
    major, minor, _ = version.split(".")
    return f"{major}.{int(minor) + 1}.0"


def subfolders(folder: Location) -> Sequence[Location]:
    if isinstance(folder, RemotePath):
        return folder.subfolders()
    try:
        return sorted(child for child in folder.iterdir() if child.is_dir())
    except OSError:
        return []


def _in_order(names: Iterable[str]) -> list[str]:
    return sorted(filter(_VERSION.fullmatch, names), key=lambda name: [*map(int, name.split("."))])


def aside_folder(folder: Path) -> Path:
    """Where the other build lies while `--overwrite` swaps two, in the build's own work folder."""
    return folder.with_name(f".{folder.name}.building") / "replaced"


def stand_in(folder: Path) -> Path:
    """The name, as of a later version, for a link to the `aside_folder`."""
    return folder.with_name(f"{folder.name.rpartition('.')[0]}.{_STAND_IN_PATCH}")


def whereabouts(folder: Path) -> Path:
    """Where the swap takes two renames, a kill between them leaves the version aside."""
    return aside_folder(folder) if isinstance(folder, Path) and not folder.exists() else folder


def built_versions(folder: Location) -> list[str]:
    """Oldest first."""
    names = {re.sub(r"^\.(.+)\.building$", r"\1", child.name) for child in subfolders(folder)}
    versions = (name for name in _in_order(names) if not name.endswith(f".{_STAND_IN_PATCH}"))
    return [v for v in versions if (whereabouts(cast(Path, folder / v)) / INFO_FILE).exists()]


def list_names(data_dir: PathLike) -> list[str]:
    """Every dataset built in `data_dir`, as `name[/config]:version`."""
    names = []
    for dataset in subfolders(path_of(data_dir)):
        if dataset.name != "downloads":
            homes = {dataset.name: dataset}
            homes |= {f"{dataset.name}/{config.name}": config for config in subfolders(dataset)}
            names += [f"{n}:{v}" for n, home in homes.items() for v in built_versions(home)]
    return names
