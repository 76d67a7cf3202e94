"""`Runs` against the list that it stands for."""

import numpy as np
import pytest

from scitfds.formats.runs import Runs
from scitfds.planning.read.columns import chained, shapes_in, taken


def listed(column):
    return [row.tolist() for row in column]


@pytest.mark.parametrize("longest", [4, 400])
def test_runs_do_what_a_list_does(longest):
    rng = np.random.default_rng(0)
    edges = np.cumsum([3, 0, *rng.integers(0, longest, 20), 0])
    values = rng.random((edges[-1] + 2, 2))
    runs, rows = Runs(values, edges), np.split(values, edges)[1:-1]
    assert [runs[n].tolist() for n in range(-22, 22)] == listed(rows * 2)
    for cut in np.s_[:, 3:9, 9:3, 22:, 40:, -4:, ::-3]:
        assert listed(runs[cut]) == listed(rows[cut])
    places = rng.integers(-22, 22, 50)
    assert listed(taken(runs, places)) == listed(taken(rows, places))
    assert listed(chained([runs[5:], runs[:0], runs])) == listed(rows[5:] + rows)
    assert listed(chained([runs, rows])) == listed(rows * 2)
    assert shapes_in(runs, 2).tolist() == shapes_in(rows, 2).tolist()
    with pytest.raises(IndexError):
        runs[22]
