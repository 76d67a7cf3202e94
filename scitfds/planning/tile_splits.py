"""Puts all tiles of a volume in the split that the volume is given."""

import collections
from collections.abc import Mapping, Sequence

import numpy as np

from scitfds.errors import UsageError
from scitfds.formats.parts import Part
from scitfds.planning import names
from scitfds.planning.propose.proposal import Proposal
from scitfds.planning.read.parts import PartRows, Splits, TakenRows, count, kept_rows
from scitfds.planning.read.tile_grid import TileGrid


def of_tiles(proposal: Proposal, grids: Sequence[TileGrid], volumes: Splits) -> Splits:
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
    first_key = 0
    for place, own in sorted(by_table.items()):
        homes = _homes(own, proposal.tables[place].table.num_rows)
        for tiles in grids[place].batches():
            places = homes[grids[place].locate(tiles).volumes]
            for number, (name, parts) in enumerate(own.items()):
                if (some := tiles[places == number]).size:
                    found[name].append(_part(parts[0], some, first_key))
        first_key += len(grids[place])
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
