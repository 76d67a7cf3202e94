"""The options of loading into `tf.data`."""

import dataclasses

from scitfds.errors import UsageError
from scitfds.loading.options import Options


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class TfOptions(Options):
    engine: str = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.engine, str) or self.engine not in ("auto", "indexed", "graph"):
            raise UsageError(f"engine must be 'auto', 'indexed' or 'graph'. Got {self.engine!r}.")
