"""A plan as a small JSON file that a person can edit and run again."""

import dataclasses
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from scitfds.errors import SourceError, UsageError
from scitfds.planning.choices import Choices
from scitfds.planning.planning import Layout

FORMAT_VERSION = 1
_MAX_BYTES = 64 << 20
_HELP = (
    "Edit, then run `scitfds convert --plan FILE`. Options are the command's flags; null is "
    "inferred. Give a feature a new name, or null to leave it out. 'outcome' is only for reading."
)
_SAVE_AGAIN = "Mend it, or save a new one with --save_plan."


@dataclasses.dataclass(frozen=True)
class Request:
    sources: list[str]
    name: str | None
    choices: Choices


def request(
    sources: list[str],
    name: str | None,
    options: Mapping[str, Any],
    plan: str | os.PathLike[str] | None,
) -> Request:
    """What the user gave, with a saved plan supplying the rest."""
    saved = Request([], None, Choices()) if plan is None else read_plan(plan)
    given = {key: value for key, value in options.items() if value is not None}
    choices = Choices.parse({**saved.choices.given(), **given})
    return Request(sources or saved.sources, saved.name if name is None else name, choices)


def save_plan(
    path: str | os.PathLike[str],
    sources: Sequence[str],
    name: str,
    choices: Choices,
    layout: Layout,
) -> None:
    options = {key: value for key, value in vars(choices).items() if key != "rename"}
    content = {
        "scitfds_plan": FORMAT_VERSION,
        "help": _HELP,
        "name": name,
        "sources": [os.path.abspath(os.path.expanduser(source)) for source in sources],
        "options": options,
        "features": {feature: choices.rename.get(feature, feature) for feature in layout.inferred},
        "outcome": {"example": layout.example, "splits": layout.counts, "skipped": layout.skipped},
    }
    file = Path(path).expanduser()
    if file.exists() and file.stat().st_size and "scitfds_plan" not in _content(file, quietly=True):
        raise SourceError(file, "it exists, and is not a plan", "Save the plan under another name.")
    text = json.dumps(content, indent=2, ensure_ascii=False)
    file.write_text(text + "\n", encoding="utf-8", errors="backslashreplace")


def _content(file: Path, quietly: bool = False) -> dict[str, Any]:
    try:
        with open(file, "rb") as opened:
            content = json.loads(opened.read(_MAX_BYTES))
    except OSError as error:
        raise SourceError(file, str(error.strerror), "Check the path.") from None
    except (ValueError, RecursionError) as error:
        if quietly:
            return {}
        raise SourceError(file, f"the plan is not valid JSON ({error})", _SAVE_AGAIN) from None
    return content if isinstance(content, dict) else {}


def read_plan(path: str | os.PathLike[str]) -> Request:
    """Relative sources are taken from the plan's own folder."""
    file = Path(path).expanduser()
    content = _content(file)
    if content.get("scitfds_plan") != FORMAT_VERSION:
        raise SourceError(
            file, f"it is not a scitfds plan of version {FORMAT_VERSION}", _SAVE_AGAIN
        )
    known = {"name": str, "sources": list, "options": dict, "features": dict}
    for key, value in content.items():
        if key not in ("scitfds_plan", "help", "outcome") and not isinstance(
            value, known.get(key, ())
        ):
            raise SourceError(file, f"its '{key}' is unknown, or of the wrong type", _SAVE_AGAIN)
    rename = {old: new for old, new in content.get("features", {}).items() if new != old}
    try:
        choices = Choices.parse({**content.get("options", {}), "rename": rename})
    except UsageError as error:
        raise SourceError(file, str(error), _SAVE_AGAIN) from None
    sources = [
        str(file.parent / os.path.expanduser(str(one))) for one in content.get("sources", [])
    ]
    return Request(sources, content.get("name"), choices)
