"""The limit on the size of a stored example, and tiles that get by it."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from scitfds.errors import SourceError, UsageError
from scitfds.planning.choices import Alternative, Ambiguity, Choices
from scitfds.planning.propose.metadata import TINY
from scitfds.planning.propose.proposal import SourceTable
from scitfds.planning.propose.tile_axes import cut_of
from scitfds.planning.propose.tiles import extents_of
from scitfds.planning.read.tables import largest_example
from scitfds.storage.tfrecord.framing import MAX_RECORD_BYTES
from scitfds.support.console import format_bytes

SMALLER = "Make smaller examples with --tile, --per row, --axis or --window."
_TILE_VALUES = 128**3


class TooLarge(Ambiguity):
    """Its alternatives make smaller examples."""

    def __init__(self, path: Path, cause: str, ways: Sequence[Alternative] | str) -> None:
        super().__init__(path, cause, ways if isinstance(ways, str) else SMALLER)
        self.alternatives = [] if isinstance(ways, str) else list(ways)


def check_example_size(sources: Sequence[SourceTable], choices: Choices) -> None:
    for table in (source.table for source in sources):
        if (nbytes := largest_example(table)) >= MAX_RECORD_BYTES:
            size = format_bytes(nbytes)
            cause = f"one example would take {size}, over the 2 GiB limit of a record"
            if choices.tile:
                remedy = "Choose a smaller --tile, or leave out what it does not cut with --skip."
                raise SourceError(table.path, cause, remedy)
            rows = [Alternative("each row", {"per": "row"})] if choices.per == "file" else []
            raise TooLarge(table.path, cause, [*_tiles(sources), *rows])


def _tiles(sources: Sequence[SourceTable]) -> Iterator[Alternative]:
    """Along the largest feature's long axes, which are named only if they must be."""
    features, _ = extents_of(sources)
    lead = max(features.values(), key=lambda one: one.lengths.prod(1, float).mean())
    least = lead.lengths.min(0)
    if not (axes := np.flatnonzero(least > TINY).tolist()):
        return
    side = 1 << (_TILE_VALUES.bit_length() - 1) // len(axes)
    tile: list[int] | dict[str, int]
    tile = named = {lead.name_of(axis) or str(axis): min(side, int(least[axis])) for axis in axes}
    with contextlib.suppress(UsageError):
        first, *_ = cut_of(features, Choices(tile=[*named.values()])).placings.values()
        tile = [*named.values()] if first == tuple(axes) else named
    yield Alternative("each tile", Choices(tile=tile).given())
