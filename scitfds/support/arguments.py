"""Checks of what users pass."""

import argparse
import contextlib
import math
import numbers
import operator
import os
from collections.abc import Mapping, Sequence
from typing import SupportsIndex

import numpy as np

from scitfds.errors import UsageError


def whole_number(name: str, value: SupportsIndex, least: int) -> int:
    with contextlib.suppress(TypeError):
        if not isinstance(value, bool) and least <= operator.index(value) < 2**63:
            return operator.index(value)
    raise UsageError(f"{name} must be a whole number from {least} to 2**63 - 1. Got {value!r}.")


def positive_int(text: str) -> int:
    """The `type` of a flag."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def switch(name: str, value: object) -> bool:
    """Anything else would pass for true, "False" too."""
    if not isinstance(value, bool | np.bool_):
        raise UsageError(f"{name} must be True or False. Got {value!r}.")
    return bool(value)


def is_number(value: object) -> bool:
    """Real, and neither NaN nor a bool."""
    return isinstance(value, numbers.Real) and not (isinstance(value, bool) or math.isnan(value))


def is_list(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim == 1
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def names_of_features(name: str, value: object) -> tuple[str, ...]:
    """From one name or several."""
    listed = [value] if isinstance(value, str) or not np.iterable(value) else [*value]
    if not all(isinstance(one, str) for one in listed):
        raise UsageError(f"{name} must be the name of a feature, or a list of them. Got {value!r}.")
    return tuple(map(str, listed))


def check_place(data_dir: object, storage_options: object = None) -> None:
    if not isinstance(data_dir, str | os.PathLike | None):
        raise UsageError(f"data_dir must be a folder or a URL. Got {data_dir!r}.")
    if not isinstance(storage_options, Mapping | None):
        # Its value may hold a key.
        raise UsageError(f"storage_options must be a dict. Got a {type(storage_options).__name__}.")
