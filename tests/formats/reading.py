import pickle

import numpy as np

from scitfds.support import nests
from tests.support import assert_same_bits


def whole(table, ranges=None):
    """Every column by its joined name, read range by range and checked against `fields`."""
    blocks = [nests.flatten(b) for rows in ranges or table.ranges() for b in table.read(*rows)]
    columns = {}
    for path, field in nests.flatten(table.fields).items():
        assert all(block[path].dtype == field.dtype for block in blocks)
        pieces = [np.empty(0, field.dtype), *(block[path] for block in blocks)]
        columns[nests.joined(path)] = np.concatenate(pieces)
        assert ranges or len(columns[nests.joined(path)]) == table.num_rows
    return columns


def arrays_in(contents):
    """Every element of every array by its joined name, read as a cluster's worker would."""
    opener, arrays = pickle.loads(pickle.dumps((contents.open, contents.arrays)))
    with opener() as reader:
        return {
            nests.joined((*array.path, *element.path)): values
            for array in arrays
            for element, values in zip(array.elements, reader.read(array), strict=True)
        }


def spelled(columns):
    """For comparing: `repr` tells 1 from 1.0 and -0.0 from 0.0, and makes NaN equal itself."""
    return {name: repr(np.asarray(values, object).tolist()) for name, values in columns.items()}


def assert_any_ranges(contents, name, expected):
    """The whole array, and boxes of it along its first axes."""
    (array,), rng = (
        (a for a in contents.arrays if nests.joined(a.path) == name),
        np.random.default_rng(0),
    )
    assert array.shape == expected.shape
    with contents.open() as reader:
        for count in [0, *rng.integers(0, array.ndim + 1, 12)]:
            cuts = [slice(*sorted(rng.integers(0, n + 2, 2).tolist())) for n in array.shape[:count]]
            assert_same_bits(reader.read(array, *cuts)[0], expected[(*cuts, ...)])
