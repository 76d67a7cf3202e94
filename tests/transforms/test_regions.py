import numpy as np
import pytest

from scitfds import ScitfdsError
from scitfds.support import ragged
from scitfds.support.buffers import BatchBuffers
from scitfds.support.regions import cut
from tests.transforms.batches import TYPES, any_batch, batch, plain, sliced


@pytest.mark.parametrize("dtype", TYPES)
def test_a_cut_is_a_slice_of_each_example(dtype):
    for rng in map(np.random.default_rng, range(100)):
        values = any_batch(rng, dtype, least=3)
        rank = len(values.shape) - 1
        axes = rng.permutation(rank)[: rng.integers(rank + 1)].tolist()
        shape = rng.integers(1, 4, len(axes))
        corners = rng.integers(0, 4 - shape, (len(values), len(axes)))
        found = cut(values, axes, corners, shape, BatchBuffers(1))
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
            cut(values, [axis], np.array([[0], [corner]]), [2], BatchBuffers(1))
