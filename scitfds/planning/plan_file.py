"""A request for a conversion, and the small JSON file that saves one to edit and run again."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import cast

from scitfds.errors import SourceError, UsageError
from scitfds.formats import registry
from scitfds.formats.zarr.documents import is_store
from scitfds.planning.choices import Choices
from scitfds.planning.conversion import Conversion
from scitfds.planning.names import as_word
from scitfds.storage.manifest import Manifest
from scitfds.support.types import PathLike

FORMAT_VERSION = 1
_MAX_BYTES = 64 << 20
_HELP = (
    "Edit, then run `scitfds convert --plan FILE`. Options are the command's flags; null is "
    "inferred. Give a feature a new name, or null to leave it out. 'outcome' is only for reading."
)
_SAVE_AGAIN = "Mend it, or save a new one with --save_plan."
_TYPES = {"name": str, "sources": list, "options": dict, "features": dict}
_ANY_TYPE = ("scitfds_plan", "help", "outcome")


@dataclasses.dataclass(frozen=True)
class ConversionRequest:
    sources: list[str]
    name: str | None
    choices: Choices

    def command(self, name: str, data_dir: PathLike | None = None) -> list[str]:
        """How its command line starts."""
        where = ["--data_dir", as_word(os.fspath(data_dir))] if data_dir else []
        return ["scitfds", "convert", *map(as_word, self.sources), "--name", name, *where]


def request(
    sources: list[str], name: str | None, options: Mapping[str, object], plan: PathLike | None
) -> ConversionRequest:
    """What the user gave, with a saved plan supplying the rest."""
    saved = (
        ConversionRequest([], None, Choices())
        if plan is None
        else _read_plan(Path(plan).expanduser())
    )
    given = {key: value for key, value in options.items() if value is not None}
    for of_a_format in registry.all_options():
        given = of_a_format.gathered(given)
    replaced: dict[str, object] = {"static_files": []} if "static" in given else {}
    choices, sources = (
        Choices.parse(saved.choices.given() | replaced | given),
        sources or saved.sources,
    )
    choices = _files_from(Path.cwd(), _with_static_files(choices, Path.cwd(), sources))
    return ConversionRequest(sources, saved.name if name is None else name, choices)


def _with_static_files(choices: Choices, folder: Path, sources: Sequence[str]) -> Choices:
    """A word of --static is a file if there is one: in `folder`, or in or beside a source."""
    if not choices.static:
        return choices
    given = [Path(source).expanduser().absolute() for source in sources]
    homes = dict.fromkeys([folder, *given, *(path.parent for path in given)])
    homes = {home: None for home in homes if home.is_dir() and not is_store(home)}

    def file_of(word: str) -> str | None:
        paths = (home / os.path.expanduser(word) for home in homes)
        return next((str(p) for p in paths if os.path.isfile(p) or is_store(p)), None)

    names, files = [], [*choices.static_files]
    for word in choices.static:
        before, _, after = word.rpartition(":")
        if file := file_of(word):
            files.append(file)
        elif before and after and (file := file_of(before)):
            files.append(file)
            names.append(after)
        else:
            names.append(word)
    return dataclasses.replace(choices, static=names, static_files=[*dict.fromkeys(files)])


def _files_from(folder: Path, choices: Choices) -> Choices:
    def placed(path: str) -> str:
        return os.path.abspath(folder / os.path.expanduser(path))

    table, static = choices.table and placed(choices.table), [*map(placed, choices.static_files)]
    return dataclasses.replace(choices, table=table, static_files=static)


def stored_request(manifest: Manifest, root: Path) -> ConversionRequest:
    """The request that made a converted dataset, whose files are now in `root`."""
    linked = manifest.linked
    sources = [str(root / source.path) for source in manifest.sources if source.path not in linked]
    options = {k: v for k, v in manifest.options.items() if k not in ("converted", "order")}
    options.setdefault("raw", not options.get("unpack"))  # as earlier releases stored them
    choices = Choices.parse(
        {**options, "splits": dict(cast(list[tuple[str, float]], options.get("splits", [])))}
    )
    return ConversionRequest(sources, manifest.name, _files_from(root, choices))


def save_plan(
    path: PathLike, request: ConversionRequest, name: str, conversion: Conversion
) -> None:
    file, rename = Path(path).expanduser(), request.choices.rename
    if file.exists() and file.stat().st_size and not _is_plan(file):
        raise SourceError(file, "it exists, and is not a plan", "Save the plan under another name.")
    outcome = {"example": conversion.example, "splits": conversion.counts}
    content = {
        "scitfds_plan": FORMAT_VERSION,
        "help": _HELP,
        "name": name,
        "sources": [os.path.abspath(os.path.expanduser(source)) for source in request.sources],
        "options": {k: value for k, value in request.choices.as_json().items() if k != "rename"},
        "features": {feature: rename.get(feature, feature) for feature in conversion.inferred},
        "outcome": {**outcome, "skipped": conversion.skipped},
    }
    text = json.dumps(content, indent=2, ensure_ascii=False)
    file.write_text(text + "\n", encoding="utf-8", errors="backslashreplace")


def _load(file: Path) -> object:
    try:
        with open(file, "rb") as opened:
            return json.loads(opened.read(_MAX_BYTES))
    except OSError as error:
        raise SourceError(file, str(error.strerror), "Check the path.") from error


def _is_plan(file: Path) -> bool:
    with contextlib.suppress(ValueError, RecursionError):
        return isinstance(content := _load(file), dict) and "scitfds_plan" in content
    return False


def _read_plan(file: Path) -> ConversionRequest:
    """Relative sources are taken from the plan's own folder."""
    try:
        content = _load(file)
    except (ValueError, RecursionError) as error:
        raise SourceError(file, f"the plan is not valid JSON ({error})", _SAVE_AGAIN) from error
    if not isinstance(content, dict) or content.get("scitfds_plan") != FORMAT_VERSION:
        cause = f"it is not a scitfds plan of version {FORMAT_VERSION}"
        raise SourceError(file, cause, _SAVE_AGAIN)
    for key, value in content.items():
        if key not in _ANY_TYPE and not isinstance(value, _TYPES.get(key, ())):
            raise SourceError(file, f"its '{key}' is unknown, or of the wrong type", _SAVE_AGAIN)
    rename = {old: new for old, new in content.get("features", {}).items() if new != old}
    try:
        choices = Choices.parse({**content.get("options", {}), "rename": rename})
    except UsageError as error:
        raise SourceError(file, str(error), _SAVE_AGAIN) from error
    sources = (os.path.expanduser(str(source)) for source in content.get("sources", []))
    paths = [str(file.parent / source) for source in sources]
    choices = _with_static_files(choices, file.parent, paths)
    return ConversionRequest(paths, content.get("name"), _files_from(file.parent, choices))
