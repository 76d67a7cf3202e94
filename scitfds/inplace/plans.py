"""All that is worked out once about some source files, before any of their rows is read."""

import dataclasses
import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import cast

from scitfds.formats.direct.layouts import Chunked, Contiguous
from scitfds.formats.stamps import Stamp, check_unchanged, stamp_of
from scitfds.inplace.plan_cache import PlanEntry
from scitfds.planning import keywords, plan_file, report
from scitfds.planning.choices import Choices
from scitfds.planning.conversion import Conversion
from scitfds.planning.decide import decide_in_place
from scitfds.planning.names import as_word
from scitfds.planning.plan_file import ConversionRequest
from scitfds.planning.read.handles import ChunkIndex, open_table
from scitfds.planning.survey import SourceFiles, Survey, files_of_table, find_sources
from scitfds.support.garbage import without_collections
from scitfds.support.types import PathLike


@dataclasses.dataclass(frozen=True)
class Planned:
    """It pickles.

    Attributes:
        indexes: For each of the conversion's tables, where that is known.
        stamps: Of every file that the values come from, also for `table` and `static`.
        convert_command: What would store the same examples, for messages.
        cache: A folder for results that hold for these very sources and choices. It may have
            to be made, and may be read-only.
    """

    files: SourceFiles
    conversion: Conversion
    is_synthetic: bool
    indexes: Sequence[ChunkIndex | None]
    stamps: Sequence[Stamp]
    choices: Choices
    convert_command: str
    cache: Path | None

    @property
    def notices(self) -> list[str]:
        """What `convert` would say, with keywords for its flags."""
        return [*map(keywords.with_keywords, report.build_notices(self.conversion))]


# The fields of `Planned` that take work.
_Found = tuple[SourceFiles, Conversion, bool, Sequence[ChunkIndex | None], Sequence[Stamp]]


def planned(
    sources: Sequence[PathLike],
    options: Mapping[str, object],
    plan: PathLike | None,
    cache_dir: Path | None,
) -> Planned:
    with keywords.errors_with_keywords(), without_collections():
        request = plan_file.request([os.fspath(one) for one in sources], None, options, plan)
        if cache_dir is None:
            found, cache = _worked_out(request, None)[0], None
        else:
            found, cache = _kept(request, cache_dir)
    words = request.command(request.name or "my_dataset") + request.choices.as_flags()
    words += request.choices.format_flags()
    words += ["--plan", as_word(os.fspath(plan))] if plan else []
    return Planned(*found, request.choices, shlex.join(words), cache)


def _kept(request: ConversionRequest, cache_dir: Path) -> tuple[_Found, Path]:
    entry = PlanEntry(cache_dir, request)
    if not (found := cast(_Found | None, entry.load())):
        with entry.turn():
            if not (found := cast(_Found | None, entry.load())):
                found, survey = _worked_out(request, cache_dir)
                files, conversion, is_synthetic, indexes, stamps = found
                entry.note(survey.linked_from_any, survey.possible_notes)
                check_unchanged(stamps)
                entry.save((files, conversion, is_synthetic, [*map(_own, indexes)], stamps))
    return found, entry.room


def _own(index: ChunkIndex | None) -> ChunkIndex | None:
    """Zarr's layouts hold the library's codecs, and are soon made again."""
    kinds = Contiguous, Chunked, type(None)
    return index and index._replace(
        layouts={key: one for key, one in index.layouts.items() if isinstance(one, kinds)}
    )


def _worked_out(request: ConversionRequest, cache_dir: Path | None) -> tuple[_Found, Survey]:
    def call(choices: Choices) -> str:
        where = {"cache_dir": os.fspath(cache_dir)} if cache_dir else {}
        source = request.sources if request.sources[1:] else request.sources[0]
        return keywords.call("scitfds.open", source, choices.as_keywords() | where)

    choices = request.choices
    files = find_sources(request.sources, *choices.files_apart)
    looked_up = [*map(stamp_of, files_of_table(choices.table))]
    survey = Survey(files, choices, locate=True)
    conversion = decide_in_place(survey, choices, call)
    indexes = [open_table(table).index() for table in conversion.tables]
    survey.forget_layouts()
    stamps = [stamp for t in (*conversion.tables, *conversion.static) for stamp in t.stamps]
    stamps = [*dict.fromkeys([*stamps, *looked_up])]
    return (files, conversion, survey.synthetic, indexes, stamps), survey
