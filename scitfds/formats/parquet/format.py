"""Parquet as a `Format`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from scitfds.formats.base import Claim, first_bytes
from scitfds.formats.contents import Contents
from scitfds.support.types import Json

_SUFFIXES = (".parquet", ".parq", ".pq")
# The magic, and the first byte of a Thrift header. A CSV file may start with a column PAR1.
_SIGNATURE = b"PAR1\x15"


class Parquet:
    name = "Parquet"
    options = None

    def claim(self, path: Path) -> Claim:
        named = path.suffix.lower() in _SUFFIXES
        return Claim.of(strong=named or first_bytes(path).startswith(_SIGNATURE))

    def claim_in_folder(self, path: Path) -> Claim:
        is_summary = path.name in ("_metadata", "_common_metadata")
        return Claim.of(weak=bool(self.claim(path)) and not is_summary)

    def ignores(self, path: Path) -> bool:
        return any(name.startswith("_") for name in path.parts)

    def describe(self, paths: Sequence[Path], options: Mapping[str, Json]) -> list[Contents]:
        return self.describe_below(None, paths)

    def describe_below(self, root: Path | None, paths: Sequence[Path]) -> list[Contents]:
        from scitfds.formats.parquet.opening import Opener, PartFiles

        parts = PartFiles(paths, root)
        return [Contents(path, table=Opener(parts, n)) for n, path in enumerate(paths)]
