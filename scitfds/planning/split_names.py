"""The three standard splits."""

import math
from collections.abc import Sequence

from scitfds.errors import UsageError

SPLITS = ("train", "validation", "test")


def check_fractions(fractions: Sequence[float]) -> None:
    try:
        valid = len(fractions) == 3 and min(fractions) >= 0
        valid = valid and fractions[0] > 0 and math.isclose(sum(fractions), 1)
    except (TypeError, KeyError):
        valid = False
    if not valid:
        raise UsageError(
            "split_fractions must be the shares of train, validation and test, adding up to 1 "
            f"with train above 0, such as [0.8, 0.1, 0.1]. Got {fractions!r}."
        )
