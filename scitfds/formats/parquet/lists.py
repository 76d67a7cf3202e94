"""Finds the lists that have one length in every row of every file."""

import collections
from collections.abc import Sequence

import pyarrow.compute as pc

from scitfds.formats.parquet.files import Layout
from scitfds.formats.parquet.leaves import ListPlace, ParquetLeaf
from scitfds.support.nests import joined


def fixed_lengths(layouts: Sequence[Layout]) -> dict[ListPlace, int]:
    """A column is read only until two of its lists differ. A null list counts as an empty one."""
    seen: dict[ListPlace, set[int]] = collections.defaultdict(set)

    def is_open(place: ListPlace) -> bool:
        return len(seen[place]) < 2 and 0 not in seen[place]

    for layout in layouts:
        for column, lists in _lists_by_column(layout).items():
            wanted = [leaf for place, leaf in lists.items() if is_open(place)]
            for batch in layout.scan(wanted):
                for place in filter(is_open, lists):
                    lengths = lists[place].flat(batch[column])[0]
                    seen[place].update(pc.min_max(lengths).as_py().values() if lengths else ())
                if not any(map(is_open, lists)):
                    break
    return {place: min(some) for place, some in seen.items() if some and is_open(place)}


def _lists_by_column(layout: Layout) -> dict[int, dict[ListPlace, ParquetLeaf]]:
    """For each list, a leaf that stands for its lengths."""
    found: dict[int, dict[ListPlace, ParquetLeaf]] = collections.defaultdict(dict)
    for leaf in layout.leaves:
        for name, steps in leaf.free_lists:
            lengths = ParquetLeaf(name, leaf.column, leaf.steps[:steps], is_lengths=True)
            found[leaf.column][name, steps] = lengths
    return found


def seemingly_fixed(layouts: Sequence[Layout]) -> list[str]:
    """By the footers, whose counts of values may also fit by chance."""
    densities: dict[str, set[float]] = collections.defaultdict(set)
    for layout in layouts:
        for leaf in (leaf for leaf in layout.leaves if leaf.free_lists):
            densities[joined(leaf.name)] |= layout.densities[leaf.stored]
    is_telling = sum(layout.num_rows for layout in layouts) > 1
    # An empty list counts as one value.
    alike = {name: min(some) for name, some in densities.items() if len(some) == 1 and is_telling}
    return [name for name, density in alike.items() if density > 1 and density.is_integer()]
