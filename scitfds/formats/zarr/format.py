"""Zarr as a `Format`. Its sources are folders, or zips of one."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from scitfds.errors import SourceError
from scitfds.formats import archives
from scitfds.formats.base import Claim, first_bytes
from scitfds.formats.contents import Contents
from scitfds.formats.describers import describe_each
from scitfds.formats.zarr.documents import DOCUMENTS, is_store, store_in_zip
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


class ZippedZarr(Zarr):
    name = "zipped Zarr"

    def claim(self, path: Path) -> Claim:
        if not (
            first_bytes(path).startswith(b"PK\x03\x04") or path.name.lower().endswith(".zarr.zip")
        ):
            return Claim.NONE
        with archives.open_zip(path) as archive, contextlib.suppress(LookupError):
            store_in_zip(archive)
            return Claim.STRONG
        return Claim.NONE

    def claim_in_folder(self, path: Path) -> Claim:
        try:
            return Claim.of(weak=path.suffix.lower() == ".zip" and bool(self.claim(path)))
        except SourceError:
            return Claim.of(weak=".zarr" in path.name.lower())
