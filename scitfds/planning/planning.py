"""From a draft to a layout: one schema, a label, splits, and the parts to read."""

import collections
import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from scitfds.errors import SourceError, UsageError
from scitfds.formats.parts import Block, Part
from scitfds.formats.tables import Table
from scitfds.planning import metadata, names, schema, splits, views
from scitfds.planning.choices import Choices
from scitfds.planning.draft import Draft, Piece
from scitfds.planning.source import Source
from scitfds.support import nests


@dataclasses.dataclass(frozen=True)
class Detail:
    """Which rows a part stands for, besides its range.

    Attributes:
        table: Its place in `Layout.tables`.
        first: The key of the table's first row.
        share: Which rows to keep, if not all.
    """

    table: int
    first: int
    share: splits.Share | None = None


@dataclasses.dataclass(frozen=True)
class Layout:
    """
    Attributes:
        example: What one example is, in words.
        inferred: The features' names before the user's `rename`.
    """

    example: str
    fields: dict[str, Any]
    inferred: list[str]
    tables: list[Table]
    parts: dict[str, list[Part]]
    supervised_keys: tuple[Any, str] | None
    metadata: dict[str, Any]
    notices: list[str]
    skipped: dict[str, str]
    left_out: list[str]

    @property
    def counts(self) -> dict[str, int]:
        return {k: sum(p.expected_examples or 0 for p in some) for k, some in self.parts.items()}


def lay_out(source: Source, choices: Choices) -> Layout:
    """Raises a `Question` without commands; `asking.lay_out_or_ask` adds them."""
    draft = source.draft(choices)
    before = schema.common_fields([(piece.label, piece.table) for piece in draft.pieces])
    schema.check_example_size(draft.pieces[0].table.path, schema.least_bytes(before))
    new_names, label = _new_names(list(nests.flatten(before)), choices)
    tables = [views.renamed(piece.table, new_names) for piece in draft.pieces]
    kept = ((new_names.get(name, name), field) for name, field in nests.flatten(before).items())
    fields = nests.nest({name: field for name, field in kept if name})
    if not any(table.num_rows for table in tables):
        raise SourceError(tables[0].path, "it holds no examples", "Point at other files.")
    texts = {
        nests.joined(old): nests.joined(new) if new else None for old, new in new_names.items()
    }
    found = metadata.merged(
        {k: metadata.with_new_names(m, texts) for k, m in draft.metadata.items()}
    )
    tags = [new_names.get(tag, tag) for tag in draft.tags]
    return Layout(
        example=draft.example,
        fields=fields,
        inferred=[*map(nests.joined, nests.flatten(before))],
        tables=tables,
        parts=_parts(draft.pieces, choices),
        supervised_keys=_supervised_keys(fields, label, tags) if label else None,
        metadata={**found, "skipped": draft.skipped} if draft.skipped else found,
        notices=list(dict.fromkeys([*draft.notices, *_notices(draft, fields, found, choices)])),
        skipped=draft.skipped,
        left_out=[*draft.left_out, *(old for old, new in texts.items() if new is None)],
    )


def _new_names(
    features: Sequence[nests.KeyPath], choices: Choices
) -> tuple[dict[nests.KeyPath, nests.KeyPath | None], str | None]:
    """The features that are renamed or left out, and the name of the label."""
    by_text = {nests.joined(name): name for name in features}
    for unknown in choices.rename.keys() - by_text.keys():
        raise UsageError(
            f"There is no feature '{unknown}' to rename. Choose from {names.listed(by_text)}."
        )
    new = {
        by_text[old]: tuple(text.split("/")) if text else None
        for old, text in choices.rename.items()
    }
    kept = {old: name for old in features if (name := new.get(old, old))}
    if not kept:
        raise UsageError("Every feature is left out. Keep at least one.")
    if choices.label is None:
        return new, None
    label = _label(kept, choices.label)
    # TFDS looks for supervised keys at the top level. The name in a record stays the same.
    if len(kept[label]) > 1:
        new[label] = (nests.joined(kept[label]),)
    return new, nests.joined(kept[label])


def _label(features: Mapping[nests.KeyPath, nests.KeyPath], given: str) -> nests.KeyPath:
    """The feature of this name; or else the one whose name ends so, or whose array has it."""
    texts = {old: "/" + nests.joined(name) for old, name in features.items()}
    wanted = "/" + given.strip("/")
    unmarked = "/" + nests.joined(names.without_marker(tuple(wanted[1:].split("/")))[1])
    for fits in (
        lambda text: text in (wanted, "/" + given),
        lambda text: text.endswith(wanted),
        lambda text: wanted.endswith(text) or unmarked.endswith(text),
    ):
        if len(found := [old for old, text in texts.items() if fits(text)]) == 1:
            return found[0]
    known = names.listed(features.values())
    raise UsageError(f"--label '{given}' does not name one feature. Choose from {known}.")


def _supervised_keys(fields: dict[str, Any], label: str, tags: Sequence[Any]) -> tuple[Any, str]:
    inputs = [name for name in fields if name != label and (name,) not in tags]
    if not inputs:
        raise UsageError(f"--label '{label}' leaves no feature to learn from. Drop it.")
    return inputs[0] if len(inputs) == 1 else {name: name for name in inputs}, label


def _notices(
    draft: Draft, fields: dict[str, Any], found: dict[str, Any], choices: Choices
) -> Iterator[str]:
    flat = {nests.joined(name): field for name, field in nests.flatten(fields).items()}
    if packed := metadata.packed_features(found, flat):
        yield (
            f"{names.listed(packed)} keep their stored values. To unpack them, apply "
            "scale_factor, add_offset and _Unsigned from info.metadata['attributes']."
        )
    if metadata.BY_SOURCE in found:
        yield f"Metadata that differs between sources is in info.metadata['{metadata.BY_SOURCE}']."
    if choices.window and any(None in field.shape for field in flat.values()):
        yield "A last window keeps the rows that are left, so windows may vary in length."


def _parts(pieces: Sequence[Piece], choices: Choices) -> dict[str, list[Part]]:
    parts: dict[str, list[Part]] = collections.defaultdict(list)
    totals: dict[str, int] = collections.Counter()
    for place, piece in enumerate(pieces):
        # In a dataset kept in order, windows end wherever the parts' path changes.
        own_series = choices.keep_order and piece.series
        path = piece.table.path / piece.series if own_series else piece.table.path
        rows = Detail(place, totals[piece.split])
        parts[piece.split] += [Part(path, *cut, rows) for cut in piece.table.ranges()]
        totals[piece.split] += piece.table.num_rows
    if not choices.splits:
        return dict(parts)
    divided = splits.DEFAULT if len(parts) > 1 else next(iter(parts))
    if divided not in parts or choices.splits.keys() & parts.keys() - {divided}:
        raise UsageError(
            f"The source has the splits {names.listed(parts)}, and --splits divides 'train' into "
            "new ones. Choose other names, or add --no_splits to divide everything."
        )
    whole = parts.pop(divided)
    shares = splits.shares(choices.splits, totals[divided], choices.keep_order)
    made = {name: [*_within(whole, share)] for name, share in shares.items()}
    return {**made, **parts}


def _within(parts: Sequence[Part], share: splits.Share) -> Iterator[Part]:
    for part in parts:
        count = part.expected_examples or 0
        kept = np.flatnonzero(share.holds(part.detail.first + part.start, count))
        if kept.size:
            start, stop = part.start + int(kept[0]), part.start + int(kept[-1]) + 1
            detail = dataclasses.replace(
                part.detail, share=share if kept.size < stop - start else None
            )
            yield Part(part.path, start, stop, detail, num_examples=kept.size)


def read_part(tables: Sequence[Table], part: Part) -> Iterator[Block]:
    rows: Detail = part.detail
    key = rows.first + part.start
    for block in tables[rows.table].read(part.start, part.stop or 0):
        columns = nests.flatten(block)
        count = views.count_rows(columns)
        keys: Any = np.arange(key, key + count)
        if rows.share:
            kept = rows.share.holds(key, count)
            keys, columns = keys[kept], {name: _taken(c, kept) for name, c in columns.items()}
        key += count
        yield Block(keys, nests.nest(columns))
        del block, columns  # before the next one is read


def _taken(column: Any, kept: np.ndarray) -> Any:
    return column[kept] if isinstance(column, np.ndarray) else [*itertools.compress(column, kept)]
