import platform
import re

import numba
import numpy as np
import pytest

from scitfds.loading.kernels import lookup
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
        codes[: length // 2] %= 16 + shift % 2  # small ones come from registers
        out = np.zeros(length + 20, item_type)
        look_up(codes, as_entries(table), out[shift : shift + length])
        np.testing.assert_array_equal(out, np.pad(table[codes], (shift, 20 - shift)))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it reads x86 assembly")
def test_the_compiler_keeps_every_streamed_store():
    compiled = numba.njit(lookup._typed.py_func)
    compiled(np.zeros(1, "u2"), np.zeros(1, "u4"), np.zeros(1, "u4"), True)
    (code,) = compiled.inspect_llvm().values()
    stores = re.findall(r"store <16 x i32>.*", code)
    assert stores and all("nontemporal" in store for store in stores)
    assert "movnt" in compiled.inspect_asm(compiled.signatures[0])
