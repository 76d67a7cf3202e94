"""What the builders of PointNet's three archives share."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

import tensorflow_datasets as tfds

from scitfds.building import checksums
from scitfds.building.builder import PartsBuilder
from scitfds.building.downloads import Download, mirror_url
from scitfds.building.features import features_for
from scitfds.building.plan import Plan
from scitfds.errors import SourceError
from scitfds.formats.parts import Field, Part, Rows, Sources
from scitfds.support.console import notice
from scitfds.support.types import Json
from scitfds.tf import tfds_private

from .archive import Archive, LocalCopy, locate
from .arrays import Array, DataFile, read_part

OFFICIAL_HOST = "https://shapenet.cs.stanford.edu/media/"

Groups = Mapping[str, Sequence[DataFile]]  # the files that each list names


class PointNetBuilder(PartsBuilder, skip_registration=True):
    """A subclass describes its archive in the attributes below."""

    _shared: Mapping[str, Array]
    ARCHIVE: Archive
    ARRAYS: Mapping[str, Array]  # by feature
    LISTED_FIELDS: Mapping[str, Field] = {}  # features whose values come from the text files
    DESCRIPTION: str
    LICENSE: str | None = None
    TARGET = "label"
    ATTRIBUTES: Mapping[str, Json] = {}  # for the metadata, which has the options there too

    _download: Download | None = None

    @tfds.core.utils.classproperty
    @classmethod
    def MANUAL_DOWNLOAD_INSTRUCTIONS(cls) -> str:
        return (
            f"Get {OFFICIAL_HOST}{cls.ARCHIVE.zip_name} (the host is often down; any copy will do) "
            "and point --manual_dir at the zip or its unpacked folder, or write a small synthetic "
            f"one with `scitfds sample {cls.name} --out DIR`."
        )

    def _info(self) -> tfds.core.DatasetInfo:
        metadata = tfds.core.MetadataDict(self._metadata(self.ARRAYS))
        if attributes := {**self.ATTRIBUTES, **self._options()}:
            metadata["attributes"] = attributes
        return tfds.core.DatasetInfo(
            builder=self,
            description=self.DESCRIPTION,
            features=self._features(self.ARRAYS),
            supervised_keys=("points", self.TARGET),
            metadata=metadata,
            homepage="https://github.com/charlesq34/pointnet",
            license=self.LICENSE,
        )

    def _features(self, arrays: Mapping[str, Array]) -> tfds.features.FeaturesDict:
        fields = {feature: array.field for feature, array in arrays.items()}
        return features_for({**fields, **self.LISTED_FIELDS})

    def _find_sources(self, dl_manager: tfds.download.DownloadManager) -> Sources:
        self._download = None
        root = tfds_private.manual_dir(dl_manager)
        path = locate(root, self.ARCHIVE)
        if path is None:
            self._download = self._fetch(dl_manager, root)
            return Sources(self._download.path.parent, (self._download.path,))
        copy = LocalCopy(path, self.ARCHIVE)
        return Sources(path.parent if copy.zipped else path, tuple(copy.source_files()))

    def _fetch(self, dl_manager: tfds.download.DownloadManager, root: Path) -> Download:
        manual_route = self.MANUAL_DOWNLOAD_INSTRUCTIONS
        mirror = mirror_url(self.ARCHIVE.zip_name)
        # Whoever names a folder expects the data in it, not a download of a gigabyte.
        if mirror is None and root != Path(dl_manager.download_dir, "manual").absolute():
            cause = f"it holds neither {self.ARCHIVE.zip_name} nor {self.ARCHIVE.folder}/"
            remedy = f"{manual_route} Without --manual_dir, the build tries to download it."
            raise SourceError(root, cause if root.exists() else "no such folder", remedy)
        url = mirror or OFFICIAL_HOST + self.ARCHIVE.zip_name
        return Download(self, dl_manager, url, manual_route)

    def _plan(self, sources: Sources) -> Plan:
        only = sources.files[0]
        zipped = len(sources.files) == 1 and not self.ARCHIVE.names_data(only.name)
        try:
            return self._plan_copy(only if zipped else sources.root)
        except SourceError as error:
            if self._download is None:
                raise
            path, cause, _ = error.args
            member = path.removeprefix(str(only)).lstrip("/")
            raise self._download.refusal(f"{member}: {cause}" if member else cause) from error

    def _plan_copy(self, path: Path) -> Plan:
        zip_matches = self._check_zip(path)
        copy = LocalCopy(path, self.ARCHIVE)
        groups = copy.groups()
        names = [name for members in groups.values() for name in members]
        paths = copy.on_disk(names, self._scratch_dir)
        files = {name: DataFile(name, paths[name], copy.shown(name)) for name in names}
        arrays = self._arrays(copy, list(files.values()))
        for file in files.values():
            file.read_header(arrays.values())
        splits = self._splits(copy, {g: [files[name] for name in groups[g]] for g in groups})
        for file, array in itertools.product(files.values(), arrays.values()):
            if array.classes:
                file.check_labels(array.key, len(array.classes))
        synthetic = any(file.synthetic for file in files.values())
        notes = {} if synthetic else dict(self._check_members(path, paths, zip_matches))
        if unlisted := copy.unlisted(names):
            notice(f"Passing over {', '.join(unlisted)} in {path}: no list file names them.")
            notes["unlisted_files"] = unlisted
        if self._download:
            notes["downloaded_from"] = self._download.url
        return Plan(
            splits=splits,
            features=self._features(arrays),
            metadata=self._metadata(arrays),
            synthetic=synthetic,
            notes=notes,
            shared=arrays,
        )

    def _check_zip(self, path: Path) -> bool | None:
        """Whether the zip has a known checksum. None where there is nothing to compare."""
        known = (self.url_infos or {}).values()
        same = checksums.matches(path, known) if known and path.is_file() else None
        if same is False and self._download and not self._download.registering:
            raise SourceError(path, "it differs from the known checksum", "")
        return same

    def _check_members(
        self, path: Path, members: Mapping[str, Path], zip_matches: bool | None
    ) -> Mapping[str, Json]:
        differing = checksums.differing_members(self._checksums_path, members)
        if differing and self._download and not (zip_matches or self._download.registering):
            raise SourceError(path, checksums.describe(differing), "")
        if zip_matches is False:
            differing = [path.name, *differing]
        return checksums.mark_mismatches(path, differing)

    def _arrays(self, copy: LocalCopy, files: Sequence[DataFile]) -> dict[str, Array]:
        """`ARRAYS` under the archive's own class names, less the optional ones that it lacks."""
        arrays = dict(self.ARRAYS)
        if self.ARCHIVE.class_list in copy:
            arrays["label"] = dataclasses.replace(arrays["label"], classes=copy.class_names())
        for name, array in self.ARRAYS.items():
            if array.optional and not any(file.holds(array.key) for file in files):
                notice(f"No file has an array '{array.key}', so the feature '{name}' is left out.")
                del arrays[name]
        return arrays

    def _metadata(self, arrays: Mapping[str, Array]) -> dict[str, Json]:
        return {
            "columns": {name: list(a.columns) for name, a in arrays.items() if a.columns},
            "class_names": {n: list(a.classes) for n, a in arrays.items() if a.classes and a.shape},
        }

    def _splits(self, copy: LocalCopy, groups: Groups) -> dict[str, list[Part]]:
        """Each group of files is a split, unless a builder knows better."""
        return {
            split: [file.part(range(*block), {}) for file in files for block in file.blocks]
            for split, files in groups.items()
        }

    def _origin_rows(self, part: Part) -> Sequence[int]:
        return part.detail[1]

    def _generate_examples(self, part: Part) -> Rows:
        return read_part(part, self._shared)
