"""The arguments that say which dataset a loader reads."""

import dataclasses

from scitfds.loading.splits.mixture import Folders, Names
from scitfds.storage.locating import StorageOptions
from scitfds.storage.slices import SplitSpec
from scitfds.support.types import PathLike


@dataclasses.dataclass(frozen=True, eq=False)
class Named:
    name: Names
    split: SplitSpec = "train"
    _: dataclasses.KW_ONLY
    data_dir: PathLike | None = None
    storage_options: StorageOptions = dataclasses.field(default=None, repr=False)  # may hold a key
    cache_dir: PathLike | None = None
    cache_size: int | None = None

    def folders(self) -> Folders:
        place = self.data_dir, self.storage_options, self.cache_dir, self.cache_size
        return Folders.of(self.name, *place)
