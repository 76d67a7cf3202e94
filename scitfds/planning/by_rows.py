"""A draft in which examples are rows, windows or ragged runs of HDF5 arrays."""

import json
from collections.abc import Sequence

from scitfds.formats.tables import Table
from scitfds.planning import doubts, metadata, names, views
from scitfds.planning.array_table import array_table
from scitfds.planning.arrays import Array, total_bytes
from scitfds.planning.choices import Answer, Choices, Question
from scitfds.planning.draft import Draft, Piece
from scitfds.planning.rows import Rule, settle_rule
from scitfds.planning.units import Notes, Unit, ask_about_missing, attributes_of, other_attributes
from scitfds.support import nests


def draft_rows(draft: Draft, units: Sequence[Unit], choices: Choices, noun: str = "") -> None:
    """`noun` says what the units are, if they are stacked members."""
    # The largest unit is the least likely to have two lengths that are equal by chance.
    model = max(units, key=lambda unit: total_bytes(unit.arrays))
    rule = settle_rule(model.tree, model.arrays, choices)
    holders = [(unit.tree, unit.label, _candidates(unit, model, rule)) for unit in units]
    ask_about_missing(
        holders, f"{noun}s" if noun else "files" if units[0].label == units[0].file else "splits"
    )
    draft.example, notes = rule.example, Notes(draft)
    draft.notices += rule.notices
    for alias, first in rule.aliases.items():
        draft.skipped[nests.joined(alias)] = f"it is another name for '{nests.joined(first)}'"
    others = {
        id(unit.tree): other_attributes(unit.tree)
        for unit in {id(u.tree): u for u in units}.values()
    }
    for unit in units:
        made = array_table(unit.tree, unit.arrays, rule)
        rest = [a for a in unit.arrays if a.name not in rule.axes and a.name not in rule.aliases]
        indexes = [a for a in rest if any(a.is_named(words[1]) for words in rule.ragged)]
        draft.skipped.update({nests.joined(a.path): "it only says where rows end" for a in indexes})
        rest = [array for array in rest if array not in indexes]
        draft.metadata[unit.label] = metadata.describe_features(
            [(column.array, column.slots) for column in made.columns],
            {**others[id(unit.tree)], **attributes_of(unit.tree, [*unit.arrays, *unit.loose])},
            notes.short_arrays(unit.tree, [*rest, *unit.loose]),
        )
        table: Table = made
        if noun:
            draft.tags = [(names.unused(noun, table.fields),)]
            table = views.renamed(table, {}, {draft.tags[0]: unit.member})
        draft.pieces.append(Piece(unit.label, unit.split, table, unit.member))
    if rule.notices and not noun:
        _ask_about_files(draft, units)


def _candidates(unit: Unit, model: Unit, rule: Rule) -> list[nests.KeyPath]:
    """The arrays that are features, or that would have been if the model had them."""
    features = [array for array in unit.arrays if array.name in rule.axes]
    lengths = {a.shape[rule.axes[a.name]] for a in features if rule.axes[a.name] < a.ndim}
    known, main_bytes = {array.name for array in model.arrays}, total_bytes(features)

    def is_extra(array: Array) -> bool:
        has_rows = array.ndim and array.shape[0] in lengths and not doubts.is_name_list(array)
        return array.name not in known and bool(has_rows or not doubts.is_minor(array, main_bytes))

    return [array.name for array in unit.arrays if array in features or is_extra(array)]


def _ask_about_files(draft: Draft, units: Sequence[Unit]) -> None:
    """One volume a file, each with parameters of its own, is more likely one example a file."""
    short = [draft.metadata[unit.label].get("arrays", {}) for unit in units]
    differing = [name for name in short[0] if len({json.dumps(s.get(name)) for s in short}) > 1]
    if differing and len({unit.file for unit in units}) == len(units):
        cause = f"each file has its own {names.listed(differing)}, so it may be one example"
        answers = [Answer("each file", {"per": "file"}), Answer(draft.example, {"per": "row"})]
        raise Question(units[0].tree.path, cause, answers)
