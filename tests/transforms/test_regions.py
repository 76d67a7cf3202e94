import numpy as np
import pytest

from scitfds import ScitfdsError
from scitfds.support import ragged
from scitfds.support.buffers import BatchBuffers
from scitfds.support.regions import cut as cut_region
from scitfds.support.types import Region
from tests.transforms.batches import TYPES, any_batch, batch, plain, sliced


def cut(values, axes, corners, shape):
    rank = len(values.shape) - 1
    region = Region(tuple(axis % rank for axis in axes), corners, tuple(map(int, shape)))
    return cut_region(values, region, BatchBuffers(1))


@pytest.mark.parametrize("dtype", TYPES)
def test_a_cut_is_a_slice_of_each_example(dtype):
    for rng in map(np.random.default_rng, range(100)):
        values = any_batch(rng, dtype, least=3)
        rank = len(values.shape) - 1
        axes = rng.permutation(rank)[: rng.integers(rank + 1)].tolist()
        shape = rng.integers(1, 4, len(axes))
        corners = rng.integers(0, 4 - shape, (len(values), len(axes)))
        found = cut(values, axes, corners, shape)
        expected, kept = [], list(values.shape)
        for example, corner in zip(ragged.as_lists(values), corners, strict=True):
            spans = [slice(None)] * rank
            for axis, start, length in zip(axes, corner, shape, strict=True):
                spans[axis] = slice(start, start + length)
            expected.append(sliced(example, spans))
        for axis, length in zip(axes, shape, strict=True):
            kept[axis + 1] = length
        assert (found.shape, found.dtype) == (tuple(kept), values.dtype)
        assert isinstance(found, np.ndarray) == (None not in kept)
        assert plain(found) == plain(expected)


@pytest.mark.parametrize("corner", [-1, 3, 2**63 - 1])
@pytest.mark.parametrize(
    ("shape", "depth"), [((4, 4), 0), ((None, 4), 0), ((None, None), 0), ((None, None), 1)]
)
def test_a_region_outside_its_example_is_refused(shape, depth, corner):
    values = batch(np.random.default_rng(0), 2, shape, "f4", depth, least=4, most=4)
    for axis in (0, -1):
        with pytest.raises(ScitfdsError, match="outside"):
            cut(values, [axis], np.array([[0], [corner]]), [2])


@pytest.mark.parametrize("depth", [0, 1])
def test_empty_examples_and_empty_regions(depth):
    values = batch(np.random.default_rng(1), 12, (None, None, 4), "i2", depth, least=0, most=2)
    for length in (0, 2):
        found = cut(values, [-1], np.ones((12, 1), int), [length])
        spans = [slice(None), slice(None), slice(1, 1 + length)]
        assert found.shape == (12, None, None, length)
        assert plain(found) == plain([sliced(x, spans) for x in ragged.as_lists(values)])


def test_windows_of_what_varies():
    rows = batch(np.random.default_rng(0), 6, (None, 2), "f4", least=3)
    windows, corners = ragged.grouped(rows, 2, 3), np.array([[1, 0], [0, 1]])
    listed = ragged.as_lists(rows)
    later = cut(windows, [0], corners[:, :1], [2])
    assert later.shape == (2, 2, None, 2) and plain(later) == plain([listed[1:3], listed[3:5]])
    both = cut(windows, [0, 1], corners, [2, 2])
    np.testing.assert_array_equal(
        both, [[x[:2] for x in listed[1:3]], [x[1:3] for x in listed[3:5]]]
    )


def test_corners_must_fit_the_axes():
    with pytest.raises(ValueError, match="do not fit"):
        cut(np.ones((2, 4, 4)), [1, -1], np.zeros((2, 2), int), [1, 1])
