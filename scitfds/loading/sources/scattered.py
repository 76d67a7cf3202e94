"""A `Ragged` that is not gathered until its values are needed."""

from collections.abc import Callable

import numpy as np

from scitfds.support.buffers import address_of
from scitfds.support.joining import STREAMED_BYTES, join
from scitfds.support.ragged import Ragged, flat
from scitfds.support.types import Shape


class Scattered(Ragged):
    """One whose entries still lie apart. Whatever takes them by `addresses` spares a copy."""

    def __init__(
        self,
        like: Ragged,
        addresses: np.ndarray,
        offsets: np.ndarray,
        shapes: np.ndarray | None,
        empty: Callable[[tuple[int, ...], np.dtype], np.ndarray],
    ) -> None:
        """`empty` allocates the values, and keeps what the addresses point to alive."""
        vars(self).update(
            offsets=offsets, leading=like.leading, shapes=shapes, is_text=like.is_text
        )
        self._like, self._addresses, self._empty = flat(like), addresses, empty
        self._values: np.ndarray | None = None

    @property
    def values(self) -> np.ndarray:
        # Before Python 3.12, `cached_property` lets only one thread at a time work.
        if self._values is None:
            out = self._empty((int(self.offsets[-1]), *self._like.shape[1:]), self.dtype)
            sizes = self.lengths * self.item_bytes
            join(address_of(out), self._addresses, sizes, out.nbytes >= STREAMED_BYTES)
            self._values = out
        return self._values

    @property
    def shape(self) -> Shape:
        return (len(self), *self.leading, *self._like.shape[1:])

    @property
    def dtype(self) -> np.dtype:
        return self._like.dtype

    @property
    def is_nested(self) -> bool:
        return False

    @property
    def addresses(self) -> np.ndarray:
        return self._addresses
