import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scitfds.formats.exact import InexactError, cast_exactly

INTEGERS = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"]


@given(st.integers(-(2**65), 2**65), st.sampled_from(INTEGERS))
def test_an_integer_is_cast_exactly_when_it_is_in_range(value, dtype):
    if np.iinfo(dtype).min <= value <= np.iinfo(dtype).max:
        assert cast_exactly(value, dtype).item() == value
    else:
        with pytest.raises(InexactError):
            cast_exactly(value, dtype)


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        (0.1, "f4"),
        (1e300, "f4"),
        (1.5, "i8"),
        (np.nan, "i8"),
        (2**53 + 1, "f8"),
        ([2**53 + 1, 0.5], "f8"),
        ([2**63 + 1, -1], "u8"),
        (np.uint64(2**63), "i8"),
        (2, "?"),
        (1j, "f8"),
        ("1", "i4"),
        (None, "f4"),
    ],
)
def test_a_value_that_would_change_is_refused(values, dtype):
    with pytest.raises(InexactError):
        cast_exactly(values, dtype)


def test_special_floats_survive_narrowing_and_byte_order():
    values = np.array([np.nan, np.inf, -0.0, 0.5], ">f8")
    assert cast_exactly(values, "f4").tobytes() == values.astype("=f4").tobytes()
    assert cast_exactly(values, "f8").tobytes() == values.astype("=f8").tobytes()
