"""Drafts a dataset from pandas stores: one key, or several joined, stacked or taken as splits."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from scitfds.errors import SourceError, UsageError
from scitfds.formats.hdf5 import files as hdf5
from scitfds.formats.pandas.layouts import fixed_layout, table_layout
from scitfds.formats.pandas.store import open_frame
from scitfds.formats.tables import Table
from scitfds.planning import doubts, metadata, names, views
from scitfds.planning.arrays import Array
from scitfds.planning.choices import Answer, Choices, Question
from scitfds.planning.draft import Draft, Piece
from scitfds.planning.from_tables import chosen_columns, cut_windows, refuse_array_options
from scitfds.planning.schema import least_bytes
from scitfds.planning.selection import Selection
from scitfds.planning.survey import Tree
from scitfds.planning.units import Notes, attributes_of
from scitfds.support import nests

_MOST_KEYS_OFFERED = 6
Keyed = dict[nests.KeyPath, Piece]


def draft_frames(
    draft: Draft,
    trees: Mapping[str, Tree],
    arrays: Mapping[str, Sequence[Array]],
    splits: Mapping[str, str],
    selection: Selection,
    choices: Choices,
) -> bool:
    """False if no frame is chosen. `arrays` are the chosen arrays outside the frames."""
    opened = _open_all(trees, selection, choices)
    by_file: dict[str, Keyed] = {file: {} for file in trees}
    for (file, key), table in opened.items():
        piece = Piece(f"{file}/{nests.joined(key)}", splits[file], table)
        if kept := chosen_columns(draft, piece, selection, key):
            by_file[file][key] = kept
    if not any(by_file.values()):
        if choices.join:
            raise UsageError("--join is for the keys of a pandas store. Drop it.")
        return False
    selection.check_all_matched()
    refuse_array_options(choices, "a pandas store", allowed=("stack", "join"))
    notes = Notes(draft)
    for file, keyed in by_file.items():
        _check_others(trees[file], keyed, arrays[file])
        attributes = attributes_of(trees[file], arrays[file])
        beside = metadata.describe_features(
            [], attributes, notes.short_arrays(trees[file], arrays[file])
        )
        for key, piece in _combined(draft, trees[file], keyed, choices).items():
            own = draft.metadata[piece.label]
            own.update({k: {**some, **own.get(k, {})} for k, some in beside.items()})
            draft.pieces.append(
                _tagged(draft, cut_windows(draft, piece, choices.window), key, choices)
            )
    return True


def _open_all(
    trees: Mapping[str, Tree], selection: Selection, choices: Choices
) -> dict[tuple[str, nests.KeyPath], Table]:
    keys = [
        (file, key)
        for file, tree in trees.items()
        for key in tree.frames
        if not selection.skips(key)
    ]

    def opened(keep_index: bool) -> dict[tuple[str, nests.KeyPath], Table]:
        return {
            (file, key): open_frame(
                trees[file].path, nests.joined(key) or "/", keep_index=keep_index
            )
            for file, key in keys
        }

    tables = opened(choices.join)
    # An index that only counts the rows is no feature, but in another frame it may be one.
    columns = {tuple(nests.flatten(table.fields)) for table in tables.values()}
    return opened(True) if len(columns) > 1 and len({c[1:] for c in columns} & columns) else tables


def _check_others(tree: Tree, keyed: Keyed, arrays: Sequence[Array]) -> None:
    if not keyed:
        cause = "the schemas differ: it lacks the pandas frame that the other files have"
        raise SourceError(tree.path, cause, "Convert it apart.")
    size = sum(piece.table.num_rows * least_bytes(piece.table.fields) for piece in keyed.values())
    if large := [array.path for array in arrays if not doubts.is_minor(array, size)]:
        keys = [*map(names.absolute, keyed)]
        answers = [Answer("the frames", {"arrays": keys}), Answer("the arrays", {"skip": keys})]
        raise Question(
            tree.path, f"it holds pandas frames, and also {names.listed(large)}", answers
        )


def _combined(draft: Draft, tree: Tree, keyed: Keyed, choices: Choices) -> Keyed:
    draft.example = f"one row of the pandas frame {names.listed(keyed)}"
    if choices.join:
        draft.example = f"one row of {names.listed(keyed)}, joined on their index"
        return {(): _joined(draft, tree, keyed)}
    marked = {key: (None, key) if choices.no_splits else names.without_marker(key) for key in keyed}
    if all(split for split, _ in marked.values()):
        keyed = {
            key: dataclasses.replace(p, split=marked[key][0] or "") for key, p in keyed.items()
        }
        if len({name for _, name in marked.values()}) == 1:
            return keyed
    if len(keyed) == 1 or choices.stack:
        return keyed
    answers = [_only(key, keyed, choices) for key in list(keyed)[:_MOST_KEYS_OFFERED]]
    answers.append(Answer("all keys side by side, joined on their index", {"join": True}))
    answers.append(Answer("the rows of all keys, one key after another", {"stack": True}))
    raise Question(
        tree.path, f"it holds {len(keyed)} pandas frames ({names.listed(keyed)})", answers
    )


def _only(key: nests.KeyPath, keyed: Keyed, choices: Choices) -> Answer:
    others = [names.absolute(other) for other in keyed if other != key]
    changes = {"skip": others} if choices.arrays else {"arrays": [names.absolute(key)]}
    return Answer(f"only '{nests.joined(key)}'", changes)


def _tagged(draft: Draft, piece: Piece, key: nests.KeyPath, choices: Choices) -> Piece:
    if not choices.stack:
        return piece
    draft.tags = [(names.unused("key", piece.table.fields),)]
    table = views.renamed(piece.table, {}, {draft.tags[0]: nests.joined(key)})
    return dataclasses.replace(piece, table=table, series=nests.joined(key))


def _joined(draft: Draft, tree: Tree, keyed: Keyed) -> Piece:
    """Each key's columns go under its name. The indexes must be equal, so no row is lost."""
    group, tables = names.common_group(keyed), []
    first = next(iter(keyed.values()))
    combined: dict[str, dict[str, object]] = {}
    for key, piece in keyed.items():
        index = _index_of(tree, key)
        if piece is not first:
            _check_same_index(tree, next(iter(keyed)), key)
        columns = nests.flatten(piece.table.fields)
        new = {c: (*key[len(group) :], *c) if c not in index else None for c in columns}
        new.update({c: c for c in index if piece is first and c in columns})
        tables += [views.renamed(piece.table, new)] if any(new.values()) else []
        texts = {
            nests.joined(old): nests.joined(name) if name else None for old, name in new.items()
        }
        for part, some in metadata.with_new_names(draft.metadata.pop(piece.label), texts).items():
            for name, value in some.items():
                is_feature = name in texts.values()
                combined.setdefault(part, {})[
                    name if is_feature else f"{names.absolute(key)}@{name}"
                ] = value
    draft.metadata[first.label] = combined
    return dataclasses.replace(first, table=views.side_by_side(tables))


def _index_table(tree: Tree, key: nests.KeyPath) -> Table:
    frame = open_frame(tree.path, nests.joined(key), keep_index=True)
    with hdf5.open_file(tree.path) as file:
        group = file[nests.joined(key)]
        levels = len((table_layout if "table" in group else fixed_layout)(group).index)
    columns = dict(list(frame.columns.items())[:levels])  # the index comes first
    fields = nests.nest({name: column.field for name, column in columns.items()})
    return dataclasses.replace(frame, columns=columns, fields=fields)


def _index_of(tree: Tree, key: nests.KeyPath) -> list[nests.KeyPath]:
    return list(nests.flatten(_index_table(tree, key).fields))


def _check_same_index(tree: Tree, one: nests.KeyPath, other: nests.KeyPath) -> None:
    tables = [_index_table(tree, key) for key in (one, other)]
    kinds = [
        [
            (field, t.metadata.get("units", {}).get(nests.joined(n)))
            for n, field in nests.flatten(t.fields).items()
        ]
        for t in tables
    ]
    blocks = ([views.read_whole(t, *rows).values() for t in tables] for rows in tables[0].ranges())
    if not (
        tables[0].num_rows == tables[1].num_rows
        and kinds[0] == kinds[1]
        and all(all(map(np.array_equal, *pair)) for pair in blocks)
    ):
        cause = (
            f"{names.listed([one, other])} have different indexes: a join would drop or invent rows"
        )
        raise SourceError(tree.path, cause, "Choose one key with --arrays, or use --stack.")
