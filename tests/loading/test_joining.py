import numpy as np
import pytest

from scitfds.support.joining import join


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_pieces_of_any_size_and_alignment_are_joined(seed, is_streamed):
    rng = np.random.default_rng(seed)
    source, room = rng.integers(1, 255, 9000, "u1"), np.zeros(1 << 18, "u1")
    sizes = rng.choice([0, 1, 63, 64, 65, 128, 700, 4097], seed * 3)
    starts = rng.integers(0, len(source) - sizes + 1)
    skipped = -room.ctypes.data % 64 + 64 + seed % 3 // 2
    expected = room.copy()
    pieces = [source[start : start + size] for start, size in zip(starts, sizes, strict=True)]
    expected[skipped : skipped + sizes.sum()] = np.concatenate([source[:0], *pieces])
    join(room.ctypes.data + skipped, source.ctypes.data + starts, sizes, is_streamed)
    np.testing.assert_array_equal(room, expected)
