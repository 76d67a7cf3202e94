"""The command that builds a dataset again."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import cast

from scitfds.catalog.provenance import spelled
from scitfds.catalog.snippets import Snippet
from scitfds.errors import ScitfdsError
from scitfds.planning.choices import Choices
from scitfds.planning.names import as_word
from scitfds.planning.plan_file import stored_request
from scitfds.planning.survey import find_sources
from scitfds.storage.manifest import Manifest
from scitfds.support.types import Json
from scitfds.tf import registry
from scitfds.tf.stored import Stored

_LISTED_SOURCES = 6
_UNKNOWN = "SOURCES"
_PLAIN_FLAGS = ("max_examples_per_split", "num_shards", "file_format")


def rebuild_snippet(stored: Stored, data_dir: str | None) -> Snippet | None:
    """None where there is no manifest to say how the dataset was made."""
    manifest = stored.manifest
    if manifest is None:
        return None
    flags, unsaid = _tfds_flags(manifest.tfds_options)
    tail = [*(["--data_dir", as_word(data_dir)] if data_dir else []), *flags, "--overwrite"]
    note, warning = "", f"This overwrites the stored version {stored.info.version}."
    if not manifest.source_root:
        manifest = dataclasses.replace(manifest, source_root=_UNKNOWN)
        note = f"{_UNKNOWN} stands for the folder of the sources. "
    if manifest.increments:
        warning += " All sources are then split afresh, so examples may change their split."
    if not manifest.options.get("converted"):
        words = _build_words(manifest, stored.info.config_name)
        if manifest.name not in registry.FOLDER_BY_NAME:
            note += "BUILDER stands for the folder or file of this dataset's own builder. "
    else:
        root = Path(manifest.source_root)
        request = stored_request(manifest, root)
        choices = request.choices
        sources = _shortest(request.sources, root, choices.files_apart)
        if not root.is_absolute():
            apart = cast(list[str], manifest.options.get("static_files", []))
            choices = dataclasses.replace(choices, static_files=[str(root / one) for one in apart])
        if choices.table and not root.is_absolute():
            choices = dataclasses.replace(choices, table=str(root / str(manifest.options["table"])))
        if not _fits_flags(choices):
            code = _convert_call(sources, manifest.name, data_dir, choices)
            note = (note + _unsaid(manifest.tfds_options)).strip()
            return Snippet("Rebuild", "python", code, note, warning)
        words = ["scitfds", "convert", *sources, "--name", manifest.name, *choices.as_flags()]
    note = (note + _unsaid(unsaid)).strip()
    return Snippet("Rebuild", "sh", shlex.join([*words, *tail]), note, warning)


def _unsaid(options: Mapping[str, Json]) -> str:
    return f"This leaves out these TFDS options: {spelled(options)}." if options else ""


def _tfds_flags(options: Mapping[str, Json]) -> tuple[list[str], dict[str, Json]]:
    """The flags for some options, and the options that have none."""
    rest = dict(options)
    words = [w for name in _PLAIN_FLAGS if name in rest for w in (f"--{name}", str(rest.pop(name)))]
    if isinstance(size := rest.get("max_shard_size"), int) and size and size % (1 << 20) == 0:
        words += ["--max_shard_size_mb", str(size >> 20)]
        del rest["max_shard_size"]
    return words, rest


def _build_words(manifest: Manifest, config_name: str | None) -> list[str]:
    packaged = manifest.name in registry.FOLDER_BY_NAME
    words = ["scitfds", "build", manifest.name if packaged else "BUILDER"]
    if "downloaded_from" not in manifest.notes:
        # A file that was named on its own may lie among others.
        only = manifest.sources[0].path if len(manifest.sources) == 1 else "/"
        source = manifest.source_root if "/" in only else os.path.join(manifest.source_root, only)
        words += ["--manual_dir", as_word(source)]
    if config_name and config_name != "default":
        words += ["--config", json.dumps({"name": config_name, **manifest.options})]
    return words


def _shortest(sources: list[str], root: Path, apart: list[str]) -> list[str]:
    """The source folder, where that is shorter or keeps the files' names, or else each file."""
    paths = tuple(map(Path, sources))
    common = Path(os.path.commonpath([path.parent for path in paths]))
    with contextlib.suppress(ScitfdsError, OSError):
        worth_looking = len(paths) > _LISTED_SOURCES or common != root
        if worth_looking and find_sources([str(root)], *apart).paths == paths:
            return [str(root)]
    return sources


def _fits_flags(choices: Choices) -> bool:
    names = [*choices.arrays, *choices.skip, *(name for some in choices.ragged for name in some)]
    names += filter(None, (choices.rows_of, choices.groups, choices.label))
    like_flags = any(name.startswith("-") for name in names)
    return not (choices.rename or choices.format_options or like_flags)


def _convert_call(sources: list[str], name: str, data_dir: str | None, choices: Choices) -> str:
    named = {"name": name, "data_dir": data_dir, **choices.given(), "overwrite": True}
    lines = [f"    {key}={value!r},\n" for key, value in named.items() if value is not None]
    return f"import scitfds\n\nscitfds.convert(\n    {sources!r},\n{''.join(lines)})"
