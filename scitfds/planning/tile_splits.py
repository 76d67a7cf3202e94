"""Puts all tiles of a volume in the volume's split, but for those that --skip_missing drops."""

import collections
from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np

from scitfds.errors import UsageError
from scitfds.formats.parts import Part
from scitfds.planning import names
from scitfds.planning.propose.group_keys import fills_of
from scitfds.planning.propose.proposal import Proposal, SourceTable
from scitfds.planning.read.handles import open_table
from scitfds.planning.read.parts import PartRows, Splits, TakenRows, count, kept_rows
from scitfds.planning.read.tiles import TiledTable
from scitfds.support.nests import KeyPath, flatten


def of_tiles(proposal: Proposal, sources: Sequence[SourceTable], volumes: Splits) -> Splits:
    shares, total = proposal.choices.splits, sum(map(count, volumes.values()))
    empty = [name for name in shares if not volumes.get(name)]
    if empty and not proposal.earlier:
        raise UsageError(
            f"--splits leaves {names.listed(empty)} empty. The tiles of one volume stay in one "
            f"split, since neighbours would leak, and there {'is' if total == 1 else 'are'} only "
            f"{total:,}. Add sources or change the shares; or drop --splits, and choose a region "
            "by 'tile_corner' on reading."
        )
    by_table: dict[int, dict[str, list[Part]]] = collections.defaultdict(dict)
    for name, parts in volumes.items():
        for part in parts:
            by_table[part.detail.table].setdefault(name, []).append(part)
    found: Splits = {name: [] for name in volumes}
    first_key = dropped = 0
    marks = [_missing_marks(source) if proposal.choices.skip_missing else {} for source in sources]
    if proposal.choices.skip_missing and not any(marks):
        raise UsageError("No feature that is cut can be NaN or a fill value. Drop --skip_missing.")
    for place, own in sorted(by_table.items()):
        homes = _homes(own, proposal.tables[place].table.num_rows)
        table = cast(TiledTable, sources[place].table)
        for tiles in table.grid.batches():
            places = homes[table.grid.locate(tiles).volumes]
            if marks[place]:
                places[is_void := _are_missing(table, tiles, marks[place])] = -1
                dropped += int(is_void.sum())
            for number, (name, parts) in enumerate(own.items()):
                if (some := tiles[places == number]).size:
                    found[name].append(_part(parts[0], some, first_key))
        first_key += table.num_rows
    if dropped:
        judged = names.listed({name: None for some in marks for name in some})
        said = f"{dropped:,} of {first_key:,} tiles, in which all of {judged} is missing"
        proposal.notices.append(f"Left out {said}.")
        if not proposal.earlier and (empty := [k for k in found if volumes[k] and not found[k]]):
            raise UsageError(f"No tile of {names.listed(empty)} has a value. Drop --skip_missing.")
    return found


def _missing_marks(source: SourceTable) -> dict[KeyPath, list[float]]:
    """The fill values of each feature that can be missing."""
    fields, own = flatten(source.table.fields), cast(TiledTable, source.table).own_columns
    fills = {name: fills_of(source, name) for name in own if fields[name].dtype.kind in "iufc"}
    return {name: some for name, some in fills.items() if some or fields[name].dtype.kind in "fc"}


def _are_missing(
    table: TiledTable, tiles: np.ndarray, marks: Mapping[KeyPath, Sequence[float]]
) -> np.ndarray:
    found = np.ones(len(tiles), bool)
    with open_table(table) as opened:
        for name, fills in marks.items():
            each = map(np.asarray, opened.take(tiles[found], [name])[name])
            found[found.copy()] = [(np.isnan(x) | np.isin(x, fills)).all() for x in each]
    return found


def _homes(splits: Mapping[str, Sequence[Part]], size: int) -> np.ndarray:
    homes = np.full(size, -1, np.int32)
    for number, parts in enumerate(splits.values()):
        for part in parts:
            homes[part.start : part.stop][kept_rows(part)] = number
    return homes


def _part(like: Part[PartRows], tiles: np.ndarray, first_key: int) -> Part[PartRows]:
    start, stop = int(tiles[0]), int(tiles[-1]) + 1
    kept = np.zeros(stop - start, bool)
    kept[tiles - start] = True
    mask = b"" if kept.all() else np.packbits(kept).tobytes()
    return Part(like.path, start, stop, TakenRows(like.detail.table, first_key, mask), len(tiles))


def series_starts(splits: Splits) -> dict[str, list[int]]:
    """No tile goes on from the one before, so no window may span two."""
    return {name: [*range(1, count(parts))] for name, parts in splits.items()}
