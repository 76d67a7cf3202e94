"""Checks of what users pass."""

import contextlib
import operator
from typing import SupportsIndex

from scitfds.errors import UsageError


def whole_number(name: str, value: SupportsIndex, least: int) -> int:
    with contextlib.suppress(TypeError):
        if not isinstance(value, bool) and least <= operator.index(value) < 2**63:
            return operator.index(value)
    raise UsageError(f"{name} must be a whole number from {least} to 2**63 - 1. Got {value!r}.")
