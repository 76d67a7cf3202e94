"""All that is worked out once about some source files, before any of their rows is read."""

import dataclasses
import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from scitfds.planning import plan_file
from scitfds.planning.choices import Choices
from scitfds.planning.conversion import Conversion
from scitfds.planning.decide import decide
from scitfds.planning.read.handles import ChunkIndex
from scitfds.planning.survey import SourceFiles, Survey, find_sources
from scitfds.support.types import PathLike


@dataclasses.dataclass(frozen=True)
class Planned:
    """It pickles.

    Attributes:
        indexes: For each of the conversion's tables, where that is known.
        convert_command: What would store the same examples, for messages.
    """

    files: SourceFiles
    choices: Choices
    conversion: Conversion
    is_synthetic: bool
    indexes: Sequence[ChunkIndex | None]
    convert_command: str


def planned(
    sources: Sequence[PathLike],
    options: Mapping[str, object],
    plan: PathLike | None,
    cache_dir: Path | None,
) -> Planned:
    request = plan_file.request([*map(os.fspath, sources)], None, options, plan)
    files = find_sources(request.sources, *request.choices.files_apart)
    survey, command = Survey(files, request.choices), request.command(request.name or "NAME")
    conversion = decide(survey, request.choices, lambda _: command, any_size=True)
    spelled = shlex.join([*command, *request.choices.as_flags()])
    indexes = [None] * len(conversion.tables)
    return Planned(files, request.choices, conversion, survey.synthetic, indexes, spelled)
