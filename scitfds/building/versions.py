"""The versions that appending gives a dataset, beyond those that its builder's code names."""

import json
from pathlib import Path

import tensorflow_datasets as tfds

from scitfds.building.buildable import Buildable
from scitfds.errors import DatasetError
from scitfds.storage.locating import (
    FIRST_VERSION,
    VERSIONS_FILE,
    built_versions,
    is_url,
    whereabouts,
)
from scitfds.storage.manifest import read_manifest
from scitfds.support.files import atomic_path
from scitfds.tf import tfds_private


def grown_versions(builder: Buildable) -> list[tfds.core.Version]:
    """The stored versions that grew from the code's own, newest first."""
    own, given = builder.canonical_version, tfds_private.constructor_arguments(builder)["data_dir"]
    for root in (r for r in tfds_private.data_dirs(str(given) if given else None) if not is_url(r)):
        home = Path(root, builder.name, builder.builder_config_name or "")
        stored = map(tfds.core.Version, reversed(built_versions(home)))
        later = [version for version in stored if version > own and version.major == own.major]
        for place, version in enumerate(later):
            if _grew_from(whereabouts(home / str(version)), str(own)):
                return later[place:]
    return []


def _grew_from(folder: Path, version: str) -> bool:
    try:
        manifest = read_manifest(folder)
    except DatasetError:  # the bare name opens it, so it is the one to report or to replace
        return True
    return manifest is not None and manifest.grown_from == version


def announce(folder: Path) -> None:
    """Lists a version that is about to appear, for servers that cannot list folders."""
    if folder.name != FIRST_VERSION:
        with atomic_path(folder.parent / VERSIONS_FILE) as temporary:
            versions = dict.fromkeys([*built_versions(folder.parent), folder.name])
            temporary.write_text(json.dumps({"versions": list(versions)}))
