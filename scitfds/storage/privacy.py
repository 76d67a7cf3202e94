"""Keeps the author's folders out of a dataset, and remembers them in the author's own state."""

import contextlib
import json
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import cast

import xxhash

from scitfds.support.files import atomic_path
from scitfds.support.types import Json

ELSEWHERE = "elsewhere-"
_PATH = re.compile(r"""(?:(?<![\w.~:/*-])|(?<=file://))/[^\s/'"]+/[^\s'",;:()]+""")
# Sections of the metadata whose content is the sources' own, and is stored as they have it.
_VERBATIM = ("attributes", "arrays", "member_attributes", "class_names", "columns", "units")


def alias(path: str) -> str:
    """The name of a file, below a word that tells its folder from others and no more."""
    path = os.path.normpath(path)
    folder, name = (path, "") if path == os.path.expanduser("~") else os.path.split(path)
    return f"{ELSEWHERE}{xxhash.xxh32_hexdigest(os.fsencode(folder))}/{name}"


def is_below(name: str) -> bool:
    """Whether a source's name is a plain one, below the folder of the sources."""
    return not name.startswith(("/", ELSEWHERE)) and "../" not in name


class Disguise:
    """What may be told of the paths of a build whose sources are in `root`."""

    def __init__(self, root: str) -> None:
        self._root, self._home = Path(os.path.abspath(root)), Path(os.path.expanduser("~"))
        self._is_high = self._root in (Path("/"), *self._home.parents)

    def name(self, name: str) -> str:
        """From the root, unless that would spell the way from the top of the file system."""
        if name.startswith(ELSEWHERE) or (is_below(name) and not self._is_high):
            return name
        path = Path(os.path.normpath(self._root / name))
        common = Path(os.path.commonpath([path, self._root]))
        way = path.relative_to(common).parts
        if common == self._root:
            is_telling = len(common.parts) == 1 and len(way) > 1
            is_telling |= self._is_high and path.is_relative_to(self._home)
        else:
            is_telling = len(common.parts) <= 2 or self._home.name in way
        if is_telling:
            return alias(str(path))
        return os.path.relpath(path, self._root) if os.path.isabs(name) else name

    def text(self, value: Json) -> Json:
        return _with_paths(value, self.name)

    def metadata(self, metadata: Mapping[str, Json]) -> dict[str, Json]:
        told = dict[str, Json]()
        for key, value in metadata.items():
            if key == "by_source" and isinstance(value, dict):
                told[key] = {
                    self.name(name): self.metadata(own) if isinstance(own, dict) else own
                    for name, own in value.items()
                }
            else:
                told[str(self.text(key))] = value if key in _VERBATIM else self.text(value)
        return told


def without_paths(value: Json) -> Json:
    """The same on any machine, wherever the sources are. For a builder's options."""
    return _with_paths(value, alias)


def _with_paths(value: Json, rename: Callable[[str], str]) -> Json:
    """Renames each absolute path of this machine, also within a sentence."""

    def renamed(path: str) -> str:
        # Its first two steps tell it from a path within an HDF5 file.
        return rename(path) if os.path.lexists("/".join(path.split("/")[:3])) else path

    if isinstance(value, Mapping):
        return {cast(str, _with_paths(k, rename)): _with_paths(v, rename) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [_with_paths(item, rename) for item in value]
    if not isinstance(value, str):
        return value
    if _PATH.match(value) and os.path.lexists(value):  # it may have spaces
        return rename(value)
    return _PATH.sub(lambda found: renamed(found[0]), value)


def _state_file(manifest: bytes) -> Path:
    import platformdirs

    return platformdirs.user_state_path("scitfds") / f"{xxhash.xxh3_128_hexdigest(manifest)}.json"


def remember(manifest: bytes, left_out: Mapping[str, Json]) -> None:
    """A dataset works without it, so a home that cannot be written is no fault."""
    with contextlib.suppress(OSError, RuntimeError):
        (file := _state_file(manifest)).parent.mkdir(0o700, parents=True, exist_ok=True)
        with atomic_path(file) as temporary:
            temporary.write_text(json.dumps(left_out))


def recall(manifest: bytes) -> dict[str, Json]:
    try:
        return dict(json.loads(_state_file(manifest).read_bytes()))
    except (OSError, RuntimeError, ValueError, TypeError):
        return {}
