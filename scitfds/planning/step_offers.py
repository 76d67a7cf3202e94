"""Steps that a reading's own features point to: of flagged episodes, ragged rows or transitions."""

from collections.abc import Iterator, Sequence

import numpy as np

from scitfds.formats.contents import Array, total_bytes
from scitfds.formats.tables import Table
from scitfds.planning import names
from scitfds.planning.choices import Alternative, Choices
from scitfds.planning.conversion import Conversion
from scitfds.planning.propose import flags
from scitfds.planning.propose.group_offers import numbers_sequences
from scitfds.planning.propose.transitions import is_an_agents
from scitfds.planning.read.tables import main_feature
from scitfds.planning.survey import Survey
from scitfds.support.nests import KeyPath, joined

# Flags with no telling name mark episodes only if those are so long on average.
_LEAST_STEPS = 4
_MOST_UNNAMED, _MOST_FILES = 8, 3
_MOST_READ_BYTES = 2 << 30


def is_soon_read(survey: Survey) -> bool:
    """An offer is planned in full. Those that take a pass over the values leave large sources."""
    files = survey.contents.values()
    stored = sum(stamp.size for file in files for stamp in file.stamps)
    return max(stored, sum(total_bytes(file.arrays) for file in files)) <= _MOST_READ_BYTES


def steps(survey: Survey, choices: Choices, found: Conversion) -> Iterator[Alternative]:
    arrays = next(iter(survey.contents.values())).arrays
    if choices.steps or choices.window or choices.tile:
        return
    # In a table, a column that numbers the episodes says more than flags do.
    if not arrays and (any(map(numbers_sequences, found.fields)) or not is_soon_read(survey)):
        return
    if choices.ragged:
        cut = [a for a in arrays if any(names.picks(words[0], a) for words in choices.ragged)]
        # A graph's nodes and edges are no steps, and nor are the entries of a sparse matrix.
        are_alike = len({words[1] for words in choices.ragged}) == 1 or any(map(is_an_agents, cut))
        if are_alike and all(array.whole is None for array in cut):
            yield Alternative("each item as a step of its row", {"steps": True})
        return
    if any(array.span() or array.is_image for array in arrays):  # the format says what its axes are
        return
    if not (choices.per_record or choices.stack) and (marks := _episode_flags(found, arrays)):
        ragged = [["/", names.anywhere(name), form] for name, form in marks.items()]
        changes = {"ragged": ragged, "rows_of": None, "axis": None}
        episodes = f"the episodes flagged in {names.listed(marks)}"
        yield Alternative(f"each step of {episodes}", {**changes, "steps": True})
        yield Alternative(episodes, changes)
    if arrays and _are_one_apart(found):
        yield Alternative("each step of a sequence", {"steps": True})


def _are_one_apart(found: Conversion) -> bool:
    """As T + 1 states and T actions are."""
    sized = {name: field for name, field in found.fields.items() if field.shape and field.shape[0]}
    lengths = {name: field.shape[0] or 0 for name, field in sized.items()}
    main = main_feature(sized) if sized else ()
    return any(min(n, lengths[main]) > 1 == abs(n - lengths[main]) for n in lengths.values())


def _episode_flags(found: Conversion, arrays: Sequence[Array]) -> dict[KeyPath, str]:
    """A flag on each first row says it all. Last rows may have several: terminal, or timed out."""
    # A file may hold only one unfinished episode.
    tables = sorted(found.tables, key=lambda table: -table.num_rows)[:_MOST_FILES]
    each = (_flags_in(table, found, arrays) for table in tables)
    return next(filter(None, each), {})


def _flags_in(table: Table, found: Conversion, arrays: Sequence[Array]) -> dict[KeyPath, str]:
    def flagged(name: KeyPath) -> np.ndarray | None:
        return flags.flagged_rows(flags.flags_of(table, name))

    single = [name for name, field in found.fields.items() if flags.may_be_flags(field)]
    for form in flags.FLAG_FORMS:
        named = (name for name in single if flags.form_by_name(joined(name)) == form)
        marks = {name: rows for name in named if (rows := flagged(name)) is not None}
        if sum(map(len, marks.values())) > 0 and max(map(len, marks.values())) < table.num_rows:
            return dict.fromkeys(marks, form)
    unnamed = [k for k in single if found.fields[k].dtype.kind == "b" and k not in found.labels]
    for name in unnamed[:_MOST_UNNAMED] if arrays else ():  # tables are full of such columns
        rows = flagged(name)
        if rows is None or not 1 < len(rows) <= table.num_rows / _LEAST_STEPS:
            continue
        if told := flags.form_by_places(rows, table.num_rows):
            return {name: told}
    return {}
