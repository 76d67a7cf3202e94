"""Holds `take` to `read` and slicing, on any table."""

import numpy as np

from scitfds.planning.read.handles import open_table
from scitfds.planning.read.tables import gathered
from scitfds.support.types import Region


def assert_same_rows(got, wanted):
    assert len(got) == len(wanted)
    for one, other in zip(got, wanted, strict=True):
        one, other = (
            np.array(v, object if isinstance(v, str | bytes) else None) for v in (one, other)
        )
        assert (one.shape, one.dtype) == (other.shape, other.dtype)
        if one.dtype.hasobject:
            assert one.tolist() == other.tolist()
        else:
            assert one.tobytes() == other.tobytes()


def random_region(rng, shapes):
    axes = rng.permutation(shapes.shape[1])[: rng.integers(1, shapes.shape[1] + 1)]
    least = shapes[:, axes].min(0)
    shape = rng.integers(np.minimum(least, 1), least + 1)
    corners = rng.integers(0, shapes[:, axes] - shape + 1)
    return Region(tuple(axes.tolist()), corners, tuple(shape.tolist()))


def sliced(row, region, place):
    cuts = [slice(None)] * np.ndim(row)
    for axis, start, length in zip(region.axes, region.corners[place], region.shape, strict=True):
        cuts[axis] = slice(start, start + length)
    return np.asarray(row)[tuple(cuts)]


def check_take(table, seed=0, rounds=3, truth=None):
    """`truth` has some columns as another library gives them."""
    rng = np.random.default_rng(seed)
    whole = {**gathered(table, 0, table.num_rows), **(truth or {})}
    with open_table(table) as handle:
        shapes = {name: handle.shapes(name) for name in handle.fields}
        for name, column in whole.items():
            assert shapes[name].tolist() == [list(np.shape(row)) for row in column]
        for turn in range(rounds):
            rows = rng.integers(0, table.num_rows, rng.integers(1, 40))
            if turn == 1:
                rows = np.arange(rows.min(), min(rows.min() + len(rows), table.num_rows))
            names = [name for name in whole if not turn or rng.random() < 0.7]
            regions = {
                name: random_region(rng, shapes[name][rows])
                for name in names
                if turn and shapes[name].shape[1] and rng.random() < 0.8
            }
            found = handle.take(rows, names, regions)
            assert list(found) == names
            for name in names:
                wanted = [whole[name][row] for row in rows]
                if name in regions:
                    wanted = [sliced(row, regions[name], n) for n, row in enumerate(wanted)]
                assert_same_rows(found[name], wanted)
