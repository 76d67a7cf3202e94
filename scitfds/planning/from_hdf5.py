"""Drafts a dataset from HDF5 files: chooses between frames, members and rows."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence

from scitfds.errors import SourceError
from scitfds.planning import conventions, doubts, members, names
from scitfds.planning.arrays import Array, total_bytes
from scitfds.planning.by_members import draft_members
from scitfds.planning.by_rows import draft_rows
from scitfds.planning.choices import Answer, Choices, Question
from scitfds.planning.draft import Draft
from scitfds.planning.from_frames import draft_frames
from scitfds.planning.members import Families, Groups, Member
from scitfds.planning.selection import Selection
from scitfds.planning.splits import names_mark_splits
from scitfds.planning.survey import Tree
from scitfds.planning.units import Unit, units_of
from scitfds.support import nests

Grouping = Groups | Families


def draft_hdf5(trees: Mapping[str, Tree], splits: Mapping[str, str], choices: Choices) -> Draft:
    """Both mappings are by the files' relative names."""
    draft, selection = Draft(), Selection(choices)
    chosen = {file: _chosen(tree, selection, draft) for file, tree in trees.items()}
    if draft_frames(draft, trees, chosen, splits, selection, choices):
        return draft
    selection.check_all_matched()
    by_name = not choices.no_splits and names_mark_splits(itertools.chain(*chosen.values()))
    units = []
    for file, tree in trees.items():
        _check_usable(tree, chosen[file])
        units += units_of(tree, chosen[file], file, splits[file], by_name)
    model = max(units, key=lambda unit: total_bytes(unit.arrays))
    if choices.per == "file" or _is_one_record(model, choices):
        whole = [(unit, [Member(unit.file, unit.arrays, ())]) for unit in units]
        draft_members(draft, whole, "file")
    elif (grouping := _grouping(model, choices)) is None:
        draft_rows(draft, units, choices)
    else:
        held = [(unit, _members(unit, grouping, choices)) for unit in units]
        if choices.stack:
            draft_rows(draft, [u for pair in held for u in _stacked(*pair)], choices, grouping.noun)
        else:
            draft_members(draft, held, grouping.noun)
            if not choices.per and not choices.groups and _has_rows(held[0][1][0]):
                draft.notices.append("If the rows in the groups are the examples, add --stack.")
    return draft


def _chosen(tree: Tree, selection: Selection, draft: Draft) -> list[Array]:
    for path, problem in tree.problems.items():
        if selection.keeps(path):
            raise problem
        draft.left_out[nests.joined(path)] = None
    draft.skipped.update(
        {nests.joined(p): why for p, why in tree.skipped.items() if selection.keeps(p)}
    )
    narrowed = {array: selection.narrowed(array) for array in tree.arrays}
    for array, kept in narrowed.items():
        dropped = [e.path for e in array.elements if e not in kept.elements] if kept else [()]
        draft.left_out.update({nests.joined((*array.path, *path)): None for path in dropped})
    return [kept for kept in narrowed.values() if kept]


def _check_usable(tree: Tree, arrays: Sequence[Array]) -> None:
    if arrays:
        return
    if tree.arrays or tree.frames:
        raise SourceError(tree.path, "no array is left in it", "Check --arrays and --skip.")
    if not tree.skipped:
        raise SourceError(tree.path, "it holds no arrays", "Point at another file.")
    reasons = [f"'{nests.joined(path)}': {why}" for path, why in tree.skipped.items()]
    cause = f"nothing is left that TensorFlow has a type for ({'; '.join(reasons[:4])})"
    raise SourceError(tree.path, cause, "Save the values as numbers of up to 64 bits, or as text.")


def _is_one_record(unit: Unit, choices: Choices) -> bool:
    """True for a file of scalars, which has no rows and no groups to be the examples."""
    if any(array.ndim for array in unit.arrays) or choices.whole or choices.groups:
        return False
    if choices.per or choices.about_rows:
        raise SourceError(unit.tree.path, "it holds only scalars, so no rows", "Use --per file.")
    return members.find_groups(unit.arrays, insist=False) is None


def _grouping(unit: Unit, choices: Choices) -> Grouping | None:
    """None for rows."""
    tree, arrays = unit.tree, unit.arrays
    if choices.groups:
        return Groups(choices.groups)
    if choices.per == "array":
        return members.find_families(arrays, insist=True)
    if choices.per == "group":
        groups = members.find_groups(arrays, insist=True)
        if groups is None:
            cause = "no set of sibling groups holds most of it"
            raise SourceError(tree.path, cause, "Name them with --groups 'parent/*'.")
        return groups
    if not choices.stack and (choices.per or choices.about_rows):
        return None
    if not choices.stack and conventions.holds_model_weights(tree):
        raise Question(tree.path, "it holds the weights of a model", [doubts.WHOLE_FILE])
    found = _likeliest(arrays)
    if found and conventions.nexus_signal(tree, arrays):
        # Entries with a signal each are examples; monitors or detectors beside one are not.
        each = (conventions.nexus_signal(tree, m.arrays) for m in found.members(arrays))
        found = found if all(each) else None
    if choices.stack:
        # With neither, only files are stacked, as they always are.
        alike = len({array.kind for array in arrays if array.ndim}) == 1 < len(arrays)
        return found or members.find_groups(arrays, True) or (Families() if alike else None)
    if isinstance(found, Families):
        labels = names.listed(a.path for member in found.members(arrays) for a in member.arrays)
        answers = [
            doubts.SHARDS,
            Answer("each row, with the arrays as its columns", {"per": "row"}),
            Answer("each array", {"per": "array"}),
        ]
        raise Question(tree.path, f"{labels} may be shards, columns or examples", answers)
    return found


def _likeliest(arrays: Sequence[Array]) -> Grouping | None:
    """`input/0001` and `target/0001` are two families, not two groups."""
    groups, families = members.find_groups(arrays, False), members.find_families(arrays, False)
    if groups and families and len(families.members(arrays)) > len(groups.members(arrays)):
        return families
    return groups or families


def _members(unit: Unit, grouping: Grouping, choices: Choices) -> list[Member]:
    found = grouping.members(unit.arrays)
    if not found:
        wanted = (
            f"group matches '{grouping.pattern}'" if isinstance(grouping, Groups) else "array fits"
        )
        raise SourceError(
            unit.tree.path, f"no {wanted} in it", "See `scitfds inspect` for its names."
        )
    inside = {array.key for member in found for array in member.arrays}
    rest = [array for array in unit.arrays if array.key not in inside]
    main_bytes = total_bytes(unit.arrays) - total_bytes(rest)
    large = [array.path for array in rest if not doubts.is_minor(array, main_bytes)]
    if large and not (choices.per or choices.groups or choices.stack):
        cause = f"its groups are alike, but {names.listed(large)} outside them are large too"
        answers = [Answer("each group", {"per": "group"}), Answer("each row", {"per": "row"})]
        raise Question(unit.tree.path, cause, [*answers, doubts.WHOLE_FILE])
    return found


def _has_rows(member: Member) -> bool:
    lengths = {array.shape[:1] for array in member.arrays}
    return len(lengths) == 1 and lengths != {()}


def _stacked(unit: Unit, found: Sequence[Member]) -> list[Unit]:
    inside = {array.key for member in found for array in member.arrays}
    loose = [*unit.loose, *(array for array in unit.arrays if array.key not in inside)]
    return [
        dataclasses.replace(
            unit, label=f"{unit.file}/{m.label}", arrays=m.arrays, loose=loose, member=m.label
        )
        for m in found
    ]
