"""Labelled images from class folders, zips, tars and HDF5 files."""

import dataclasses
import itertools
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import tensorflow_datasets as tfds

from scitfds import Part, PartsBuilder, Plan
from scitfds.building.growth import Growth
from scitfds.building.listing import Access, Chosen, Listing

# Not relative: `tfds build` imports this file under a name that cluster workers do not know.
from scitfds.datasets.image_archive import checking, containers, encoded, from_hdf5, imagenet
from scitfds.datasets.image_archive.config import Config, encoded_image, features
from scitfds.datasets.image_archive.containers import ImageBatch, kind_of_other, printable
from scitfds.datasets.image_archive.folders import FolderLabels
from scitfds.datasets.image_archive.images import HEAD_BYTES, has_image_suffix, starts_like_image
from scitfds.datasets.image_archive.nested_archives import is_archive
from scitfds.datasets.image_archive.stacks import Stack, find_stacks
from scitfds.errors import SourceError
from scitfds.formats import archives
from scitfds.formats.discovery import find_files
from scitfds.formats.parts import Key, Sources
from scitfds.support.console import notice
from scitfds.tf import tfds_private

_DESCRIPTION = """
Images with one class each, from class folders, zip and tar archives, or HDF5 files. Classes are
numbered from 0 in the order of their names, and agree across splits. JPEG and PNG files are stored
as they are wherever TensorFlow decodes them correctly.
"""
_HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf")


class Builder(PartsBuilder, skip_registration=True):
    name = "image_archive"
    VERSION = tfds.core.Version("1.0.0")
    BUILDER_CONFIGS = [Config(name="default", description="Stops at a corrupt image.")]
    MANUAL_DOWNLOAD_INSTRUCTIONS = (
        "Point --manual_dir at class folders of images, at zips or tars of them, or at HDF5 files "
        "(outside any archive), or write synthetic images with "
        "`scitfds sample image_archive --out DIR`."
    )
    PARTS_READ_ONE_FILE = False
    # Counted while finding the sources. They are no sources: a changed README changes nothing.
    _other_files: Counter[str] = Counter()

    def _info(self) -> tfds.core.DatasetInfo:
        return tfds.core.DatasetInfo(
            builder=self,
            description=_DESCRIPTION,
            features=features(encoded_image(self.builder_config.bit_depth), 0),
            supervised_keys=("image", "label"),
        )

    def _find_sources(self, dl_manager: tfds.download.DownloadManager) -> Sources:
        root = tfds_private.manual_dir(dl_manager)
        if not root.exists():
            raise SourceError(root, "no such folder", self.MANUAL_DOWNLOAD_INSTRUCTIONS)
        folder = root if root.is_dir() else root.parent
        self._other_files, files = _count_hidden(root), []
        for path in find_files(root, ["*"]):
            if is_archive(path.name) or _is_hdf5(path) or _is_image(path):
                files.append(path)
            elif path.name not in imagenet.LABEL_LISTS:
                self._other_files[kind_of_other(path.name)] += 1
        if not files:
            raise self._no_images(root, self._other_files)
        lists = [folder / name for name in imagenet.LABEL_LISTS if (folder / name).is_file()]
        return Sources(folder, (*files, *lists[:1]))

    def _no_images(self, root: Path, others: Counter[str]) -> SourceError:
        cause = f"it holds no images, only {_tally(others)}" if others else "it holds no images"
        return SourceError(root, cause, self.MANUAL_DOWNLOAD_INSTRUCTIONS)

    def _plan(self, sources: Sources) -> Plan:
        others = self._other_files.copy()
        files = _containers(sources)
        if stacks := self._find_stacks(sources, files, others):
            plan = from_hdf5.plan(sources, stacks, self.builder_config)
        else:
            plan = self._plan_files(sources, files, others)
        if not plan.splits:
            if "skipped" in plan.notes:
                raise SourceError(sources.root, "every image is corrupt", "Fetch them again.")
            raise self._no_images(sources.root, others)
        if others:
            notice(f"Passed over {others.total():,} of the files as not images: {_tally(others)}.")
            plan.notes["passed_over"] = {printable(kind): n for kind, n in others.most_common()}
        return plan

    def _plan_added(self, growth: Growth) -> Plan:
        sources, stored = growth.whole, _containers(growth.stored)
        if not stored:
            return growth.only_new(self._plan(sources))
        files, others = _containers(growth.added), Counter[str]()
        self._find_stacks(growth.added, [*stored, *files], others)
        named = [dataclasses.replace(b, contents=None) for b in _batches(sources, stored, others)]
        return self._plan_files(sources, files, others, named)

    def _find_stacks(
        self, sources: Sources, files: list[Path], others: Counter[str]
    ) -> list[Stack]:
        stacks = []
        for path in filter(_is_hdf5, sources.files):
            found = find_stacks(sources, path, self.builder_config)
            if found and files:
                cause = f"it holds images, and so may {files[0]}"
                raise SourceError(path, cause, "Keep HDF5 files apart from images and archives.")
            if not found and not files:
                cause = "no array in it holds pixels (3 or 4 axes) or encoded images"
                raise SourceError(path, cause, "Move it away, or use `scitfds convert`.")
            if not found:
                others[path.suffix.lower()] += 1
            stacks += found
        return stacks

    def _plan_files(
        self,
        sources: Sources,
        files: list[Path],
        others: Counter[str],
        stored: Sequence[ImageBatch] = (),
    ) -> Plan:
        config, size = self.builder_config, sum(path.stat().st_size for path in files)
        packed = [path for path in files if is_archive(path.name)]
        found = checking.Findings(_batches(sources, files, others), size, config)
        label_list = next((f for f in sources.files if f.name in imagenet.LABEL_LISTS), None)
        labels = FolderLabels(sources, found, label_list, stored)
        if labels.classes:
            notice(f"Classes ({len(labels.classes):,}): {checking.some(labels.classes, 8)}.")
        plan = encoded.plan(sources, found, labels.classes, labels.of, config)
        if not plan.synthetic:
            plan.notes.update(imagenet.check_tars(sources.root, packed, self.url_infos or {}))
        return plan

    def _origin_files(self, part: Part) -> Sequence[str | Path]:
        batches = [piece.batch for piece in part.detail[1]] if part.stop is None else []
        return [b.shown(name) for b in batches if not b.key for name in b.names] or [part.path]

    def _origin_rows(self, part: Part) -> Sequence[int] | np.ndarray | None:
        batch = part.detail[1][0].batch if part.stop is None else None
        return batch.places[:, 0] if batch and batch.key else super()._origin_rows(part)

    def _access(self, parts: Sequence[Part], ordered: bool) -> Access:
        is_cheap = all(part.stop is None and encoded.is_copied(part) for part in parts)
        return Access.ANY if is_cheap else Access.STREAM

    def _list_examples(self, part: Part, ordered: bool) -> Listing:
        return encoded.listing(part)

    def _parts_for(
        self, parts: Mapping[int, Part], numbers: np.ndarray, places: np.ndarray
    ) -> Iterable[Chosen]:
        return encoded.narrowed(parts, numbers, places)

    def _generate_examples(self, part: Part) -> Iterable[tuple[Key, Mapping[str, object]]]:
        return encoded.examples(part) if part.stop is None else from_hdf5.pixel_examples(part)


def _containers(sources: Sources) -> list[Path]:
    """The images and archives."""
    return [f for f in sources.files if not _is_hdf5(f) and f.name not in imagenet.LABEL_LISTS]


def _batches(sources: Sources, files: list[Path], others: Counter[str]) -> Iterable[ImageBatch]:
    loose = ((sources.relative(p), p.stat().st_size) for p in files if not is_archive(p.name))
    inside = (containers.in_archive(path, others) for path in files if is_archive(path.name))
    return itertools.chain(containers.in_folder(sources.root, loose), *inside)


def _is_hdf5(path: Path) -> bool:
    return path.name.lower().endswith(_HDF5_SUFFIXES)


def _is_image(path: Path) -> bool:
    if has_image_suffix(path.name):
        # A broken link stays in, so that it is reported.
        return path.is_file() or not path.exists()
    if not path.is_file():
        return False
    with archives.reading(path), open(path, "rb") as file:
        return starts_like_image(file.read(HEAD_BYTES))


def _count_hidden(root: Path) -> Counter[str]:
    """The files that `find_files` does not return."""
    hidden: Counter[str] = Counter()
    for folder, _, names in os.walk(root):
        above = Path(folder).relative_to(root).parts
        paths = ((*above, name) for name in names)
        hidden.update(kind_of_other("/".join(p)) for p in paths if archives.is_hidden(p))
    return hidden


def _tally(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {kind!r}" for kind, count in counts.most_common(8))
