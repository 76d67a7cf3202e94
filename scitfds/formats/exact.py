"""Casts that never change a value."""

import numpy as np
import numpy.typing as npt


class InexactError(ValueError):
    """Callers turn this into an error that names the file."""


def cast_exactly(values: npt.ArrayLike, dtype: npt.DTypeLike) -> np.ndarray:
    """`values` as `dtype` in native byte order, or `InexactError` if any would change."""
    target = np.dtype(dtype)
    array = _as_array(values)
    if array.dtype == target:
        return array
    if array.dtype.kind not in "biufcO":
        raise InexactError(f"{array.dtype} values are not {target}")
    if array.dtype.newbyteorder("=") == target:
        return array.astype(target)
    try:
        with np.errstate(all="ignore"):
            result = _cast(array, target)
            returned = _cast(result, array.dtype)
    except (OverflowError, TypeError, ValueError) as error:
        raise InexactError(f"the values do not fit {target} ({error})") from error
    # A round trip alone misses wrap-around between signed and unsigned; a direct comparison
    # alone misses large integers, which it rounds to float64.
    same = (returned == array) & (result == array)
    if target.kind in "fc":
        same |= (array != array) & (result != result)
    if not np.all(same):
        raise InexactError(f"{array[~np.asarray(same)].flat[0]} does not fit {target}")
    return result


def _cast(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    # NumPy warns of a lost imaginary part, and no thread can silence a warning for itself alone.
    return (array.real if array.dtype.kind == "c" and dtype.kind in "biuf" else array).astype(dtype)


def _as_array(values: npt.ArrayLike) -> np.ndarray:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InexactError("the values differ in shape") from error
    # NumPy turns a list that mixes large integers with other numbers into rounded floats.
    mixed = isinstance(values, list | tuple) and array.dtype == np.float64
    if mixed and np.any(np.abs(array) >= 2**53):
        exact = np.array(values, dtype=object)
        plain = [v.item() if isinstance(v, np.generic | np.ndarray) else v for v in exact.flat]
        return np.array(plain, dtype=object).reshape(exact.shape)
    return array
