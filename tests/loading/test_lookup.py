import numpy as np
import pytest

from scitfds.loading.kernels.lookup import STREAMED_BYTES, as_entries, look_up


@pytest.mark.parametrize("code_type", [np.uint8, np.uint16])
@pytest.mark.parametrize("item_type", [np.uint16, np.uint32])
def test_a_lookup_is_numpys_at_any_length_and_alignment(code_type, item_type):
    random, most = np.random.default_rng(0), np.iinfo(code_type).max
    table = random.integers(1, np.iinfo(item_type).max, most + 1, item_type)
    large = STREAMED_BYTES // table.itemsize
    for shift, length in [(0, 0), (1, 5), *((n, large + 3 * n) for n in range(9))]:
        raw = np.frombuffer(bytearray(random.bytes(2 * length + shift)), np.uint8)
        codes = raw[shift:].view(code_type)[:length]
        out = np.zeros(length + 20, item_type)
        look_up(codes, as_entries(table), out[shift : shift + length])
        np.testing.assert_array_equal(out, np.pad(table[codes], (shift, 20 - shift)))
