"""`scitfds.torch.loader`."""

import dataclasses
import importlib.util
from collections.abc import Mapping

from scitfds.errors import UsageError
from scitfds.loading.api import BatchesCall
from scitfds.support.signatures import called_with
from scitfds.torch.iterable import Loader


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class LoaderCall(BatchesCall):
    pin_memory: bool = False

    def __post_init__(self) -> None:
        if self.rank is None and self.world_size != 1:
            object.__setattr__(self, "rank", "auto")
        object.__setattr__(self, "dtype", _by_name(self.dtype))
        super().__post_init__()


def _by_name(dtype: object) -> object:
    """NumPy cannot read `torch.float16`."""
    if isinstance(dtype, Mapping):
        return {name: _by_name(one) for name, one in dtype.items()}
    return str(dtype).removeprefix("torch.") if type(dtype).__module__ == "torch" else dtype


@called_with(LoaderCall)
def loader(call: LoaderCall) -> Loader:
    """What `scitfds.batches` gives, as PyTorch tensors. It takes the place of a `DataLoader`.

    It has the options of `batches`. Numbers become tensors without a copy, and text stays an array
    of `bytes`. Each `for` over it is the next epoch, or the one that `set_epoch` or a Lightning
    `Trainer` names. `len()` is that of a whole loop, also after `load_state_dict()`.

    Args:
        rank, world_size: Default: those of `torch.distributed` or the launcher, at the time of use.
            `world_size=1` gives every example to each process.
        dtype: May also be PyTorch's, such as `torch.bfloat16`.
        map: Gets NumPy arrays, as in `batches`. Those in its result become tensors.
        pin_memory: Copy the tensors to page-locked memory, on the loader's threads. Without an
            accelerator it warns and does nothing, as a `DataLoader` does.
    """
    if importlib.util.find_spec("torch") is None:
        raise UsageError(
            "scitfds.torch.loader needs PyTorch, which is not installed. Run `pip install torch`, "
            "or use scitfds.batches for NumPy arrays."
        )
    from scitfds.torch.tensors import ToTensors

    return Loader(call, ToTensors(call.map, call.pin_memory))
