"""Zarr as a `Format`. Its sources are folders."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from scitfds.errors import SourceError
from scitfds.formats.base import Claim
from scitfds.formats.contents import Contents
from scitfds.formats.describers import describe_each
from scitfds.formats.zarr.documents import DOCUMENTS, is_store
from scitfds.support.types import Json


class Zarr:
    name = "Zarr"
    options = None

    def claim(self, path: Path) -> Claim:
        if path.name in DOCUMENTS:
            raise SourceError(path, "it is part of a Zarr store", "Point at its folder.")
        return Claim.of(strong=is_store(path))

    def claim_in_folder(self, path: Path) -> Claim:
        return Claim.of(weak=is_store(path))

    def describe(self, paths: Sequence[Path], options: Mapping[str, Json]) -> list[Contents]:
        try:
            from zarr import create_array  # noqa: F401  (new in version 3)
        except ImportError as error:
            cause = "reading it needs the zarr library, in version 3 or later"
            raise SourceError(paths[0], cause, "Run `pip install 'scitfds[zarr]'`.") from error
        from scitfds.formats.zarr.tree import read_tree

        return describe_each(read_tree, paths)
