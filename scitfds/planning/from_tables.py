"""Drafts a dataset from sources that are tables already."""

import dataclasses
from collections.abc import Sequence

from scitfds.errors import SourceError, UsageError
from scitfds.planning import metadata, views
from scitfds.planning.choices import Choices
from scitfds.planning.draft import Draft, Piece
from scitfds.planning.selection import Selection
from scitfds.support import nests


def refuse_array_options(choices: Choices, kind: str, allowed: Sequence[str] = ()) -> None:
    given = [name for name in choices.about_rows if name not in ("window", *allowed)]
    given += ["groups"] * bool(choices.groups) + [f"per {choices.per}"] * choices.whole
    if given:
        raise UsageError(
            f"--{given[0]} does not apply to {kind}, whose examples are rows. Drop it."
        )


def chosen_columns(
    draft: Draft, piece: Piece, selection: Selection, key: nests.KeyPath = ()
) -> Piece | None:
    """`piece` with the chosen columns, if any. The draft takes what its reader has to say."""
    table, columns = piece.table, nests.flatten(piece.table.fields)
    dropped = {name: None for name in columns if not selection.keeps((*key, *name))}
    if columns and len(dropped) == len(columns):
        draft.left_out[nests.joined(key) or piece.label] = None
        return None
    draft.left_out.update({nests.joined((*key, *name)): None for name in dropped})
    draft.notices += table.notices
    draft.skipped.update({k: why for k, why in table.skipped.items() if selection.keeps((*key, k))})
    if not columns:
        reasons = "; ".join(f"'{name}': {why}" for name, why in list(table.skipped.items())[:4])
        cause = f"nothing is left that TensorFlow has a type for ({reasons or 'no columns'})"
        raise SourceError(table.path, cause, "Save the values as numbers or as text.")
    gone = dict.fromkeys(map(nests.joined, dropped))
    draft.metadata[piece.label] = metadata.with_new_names(table.metadata, gone)
    return dataclasses.replace(piece, table=views.renamed(table, dropped))


def cut_windows(draft: Draft, piece: Piece, size: int | None) -> Piece:
    if size is None:
        return piece
    draft.example = f"a window of {size:,} rows"
    # A class label is a scalar, so in a window its names go to the metadata.
    for name, field in nests.flatten(piece.table.fields).items():
        if field.class_names:
            own = draft.metadata[piece.label]
            own["class_names"] = {
                **own.get("class_names", {}),
                nests.joined(name): list(field.class_names),
            }
    return dataclasses.replace(piece, table=views.windowed(piece.table, size))


def draft_tables(pieces: Sequence[Piece], choices: Choices) -> Draft:
    draft, selection = Draft("one row"), Selection(choices)
    chosen = [chosen_columns(draft, piece, selection) for piece in pieces]
    selection.check_all_matched()
    for piece, kept in zip(pieces, chosen, strict=True):
        if kept is None:
            raise SourceError(
                piece.table.path, "no column is left in it", "Check --arrays and --skip."
            )
        draft.pieces.append(cut_windows(draft, kept, choices.window))
    return draft
