"""Holds Python's collector back while many objects are made that all stay."""

import contextlib
import gc
from collections.abc import Iterator

_OBJECTS_A_COLLECTION = 1_000_000


@contextlib.contextmanager
def without_collections() -> Iterator[None]:
    """It would search them again and again: a plan's, or those of a large import."""
    thresholds = gc.get_threshold()
    if is_ours := 0 < thresholds[0] < _OBJECTS_A_COLLECTION:
        gc.set_threshold(_OBJECTS_A_COLLECTION)
    try:
        yield
    finally:
        if is_ours:
            gc.set_threshold(*thresholds)
