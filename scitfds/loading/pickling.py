"""A pickled loader opens its folders anew, and must find the builds that it was made on."""

from collections.abc import Callable, Sequence
from typing import NoReturn, TypeVar

import numpy as np
import xxhash

from scitfds.errors import ScitfdsError, UsageError
from scitfds.storage.described import Dataset

T = TypeVar("T")


def builds_of(datasets: Sequence[Dataset], expected: Sequence[str] = ()) -> list[str]:
    """A word for what each holds. Refuses one that is not as `expected`."""
    found = [*map(_build, datasets)]
    for stored, now, then in zip(datasets, found, expected, strict=False):
        if now != then:
            raise UsageError(  # which a DataLoader can raise again, unlike a DatasetError
                f"{stored.folder} was replaced after this loader was made. Make a new loader to "
                "read the new build."
            )
    return found


def _build(stored: Dataset) -> str:
    starts = (np.asarray(stored.file_starts(split)).tobytes() for split in stored.sizes)
    return xxhash.xxh3_128_hexdigest(ascii([*stored.shard_identities.values(), *starts]).encode())


def reopened(open_again: Callable[..., T], *arguments: object) -> "T | Unreadable":
    """An error while a worker's arguments are unpickled never reaches the user, and hangs a pool.

    So it waits for the first use.
    """
    try:
        return open_again(*arguments)
    except ScitfdsError as error:
        return Unreadable(error)


class Unreadable:
    def __init__(self, error: ScitfdsError) -> None:
        self._error = error

    def _refuse(self, *_: object) -> NoReturn:
        raise self._error

    __iter__ = __len__ = __getitem__ = __getitems__ = state_dict = load_state_dict = _refuse
