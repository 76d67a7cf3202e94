"""From NumPy arrays to tensors."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeAlias, cast

import numpy as np
import torch

from scitfds.errors import ScitfdsWarning
from scitfds.loading.finishing.finisher import Batch, BatchFunction

Leaf: TypeAlias = torch.Tensor | np.ndarray
TensorBatch: TypeAlias = (
    "Leaf | list[TensorBatch] | tuple[TensorBatch, ...] | Mapping[str, TensorBatch]"
)
_ADDED_TO_NUMPY = 2  # `dtype.isbuiltin` of bfloat16 and its kin


class ToTensors:
    """The user's `map`, then tensors, then pinning. It is itself a function for `map`."""

    def __init__(self, function: BatchFunction | None, pin_memory: bool) -> None:
        self._function, self._pin_memory = function, pin_memory
        self._device: int | None = None
        # Only these two copy. Without a `map`, the threads make small batches several at a time.
        self.runs_on_threads = pin_memory or function is not None

    def on_arrival(self, batches: Iterable[Batch]) -> Iterator[TensorBatch]:
        """What the loop's own thread has left to do."""
        if self.runs_on_threads:
            return iter(cast(Iterable[TensorBatch], batches))
        return map(as_tensors, batches)

    def begin_loop(self) -> None:
        """Notes the accelerator of the loop's thread. A new thread would take the first."""
        self._device = _device_that_pins() if self._pin_memory else None

    def __call__(self, batch: Batch, rng: np.random.Generator) -> TensorBatch:
        tensors = as_tensors(batch if self._function is None else self._function(batch, rng))
        if self._device is None:
            return tensors
        torch.accelerator.set_device_index(self._device)
        return _mapped(_pinned, torch.Tensor, tensors)


def as_tensors(batch: Batch) -> TensorBatch:
    return _mapped(as_tensor, np.ndarray, batch)


def _mapped(function: Callable[..., Leaf], kind: type[Leaf], nest: object) -> TensorBatch:
    """Whatever else a user's function returns stays as it is."""
    if isinstance(nest, kind):
        return function(nest)
    if isinstance(nest, dict):
        return {name: _mapped(function, kind, child) for name, child in nest.items()}
    if isinstance(nest, list | tuple):
        children = [_mapped(function, kind, child) for child in nest]
        return getattr(nest, "_make", type(nest))(children)  # a named tuple has its own way
    return cast(TensorBatch, nest)


def as_tensor(array: np.ndarray) -> Leaf:
    """A view, where PyTorch can have one. An array of a type that it lacks stays as it is."""
    dtype = array.dtype
    if dtype.hasobject:
        return array
    if dtype.isbuiltin == _ADDED_TO_NUMPY:
        theirs = getattr(torch, dtype.name, None)
        if theirs is None:
            return array
        return as_tensor(array.view(f"i{dtype.itemsize}")).view(theirs)
    try:
        if array.flags.writeable:
            try:  # `contextlib.suppress` would cost more than the tensor
                return torch.from_numpy(array)
            except ValueError:  # a reversed axis, or the other byte order
                pass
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
    if not tensor.is_cpu or tensor.requires_grad or tensor.layout != torch.strided:  # of a `map`
        return tensor
    pinned = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu", pin_memory=True)
    bits = {1: torch.int8, 2: torch.int16}.get(tensor.itemsize, tensor.dtype)  # as for bfloat16
    np.copyto(pinned.view(bits).numpy(), tensor.view(bits).numpy())
    return pinned
