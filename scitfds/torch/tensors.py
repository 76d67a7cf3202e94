"""From NumPy arrays to tensors."""

import contextlib
import warnings

import numpy as np
import torch

from scitfds.errors import ScitfdsWarning

_ADDED_TO_NUMPY = 2  # `dtype.isbuiltin` of bfloat16 and its kin


class Edge:
    """What the loader's threads do to each array of a batch."""

    def __init__(self, pin_memory: bool) -> None:
        self._pin_memory = pin_memory
        self._device: int | None = None

    def begin_loop(self) -> None:
        """Notes the accelerator of the loop's thread. A new thread would take the first."""
        self._device = _device_that_pins() if self._pin_memory else None

    def __call__(self, array: np.ndarray) -> torch.Tensor | np.ndarray:
        tensor = as_tensor(array)
        if self._device is None or isinstance(tensor, np.ndarray):
            return tensor
        torch.accelerator.set_device_index(self._device)
        return _pinned(tensor)


def as_tensor(array: np.ndarray) -> torch.Tensor | np.ndarray:
    """A view, where PyTorch can have one. An array of a type that it lacks stays as it is."""
    dtype = array.dtype
    if dtype.isbuiltin == _ADDED_TO_NUMPY:
        theirs = getattr(torch, dtype.name, None)
        if theirs is None:
            return array
        return as_tensor(array.view(f"i{dtype.itemsize}")).view(theirs)
    try:
        if array.flags.writeable:
            with contextlib.suppress(ValueError):  # a reversed axis, or the other byte order
                return torch.from_numpy(array)
        return torch.from_numpy(np.array(array, dtype.newbyteorder("="), order="C"))
    except TypeError:
        return array


def _device_that_pins() -> int | None:
    found = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
    if found is not None and found.type != "mps":
        return torch.accelerator.current_device_index()
    message = "pin_memory=True does nothing here: PyTorch finds no accelerator that pins memory."
    warnings.warn(message, ScitfdsWarning, stacklevel=4)
    return None


def _pinned(tensor: torch.Tensor) -> torch.Tensor:
    """NumPy copies on this thread alone. `pin_memory()` would start a team of threads for each."""
    pinned = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu", pin_memory=True)
    bits = {1: torch.int8, 2: torch.int16}.get(tensor.itemsize, tensor.dtype)  # as for bfloat16
    np.copyto(pinned.view(bits).numpy(), tensor.view(bits).numpy())
    return pinned
