"""What the builders of PointNet's three archives share."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tensorflow_datasets as tfds

from scitfds.building import checksums
from scitfds.building.builder import PartsBuilder, Plan
from scitfds.building.downloads import Download, mirror_url
from scitfds.building.features import features_for
from scitfds.errors import SourceError
from scitfds.formats.parts import Block, Field, Part, Rows, Sources
from scitfds.support.console import notice
from scitfds.tf import tfds_private

from . import arrays as pointnet_arrays
from .archive import Bundle, Layout, locate
from .arrays import Array, DataFile, Header

OFFICIAL_HOST = "https://shapenet.cs.stanford.edu/media/"


def instructions(name: str, layout: Layout) -> str:
    return (
        f"Get {OFFICIAL_HOST}{layout.zip_name} (the host is often down; any copy will do) and "
        "point --manual_dir at the zip or its unpacked folder, or write a small synthetic one "
        f"with `scitfds sample {name} --out DIR`."
    )


@dataclasses.dataclass(frozen=True)
class Selection:
    """A part's detail: which rows of its range it takes, and their values from the list files."""

    file: DataFile
    rows: Sequence[int]
    columns: Mapping[str, Sequence[Any]] = dataclasses.field(default_factory=dict)

    def as_part(self) -> Part:
        start, stop = self.rows[0], self.rows[-1] + 1
        return Part(self.file.shown, start, stop, self, num_examples=len(self.rows))


class PointNetBuilder(PartsBuilder, skip_registration=True):
    """A subclass describes its archive in the attributes below, and writes `_info`."""

    LAYOUT: Layout
    ARRAYS: Mapping[str, Array]  # by feature
    LISTED_FIELDS: Mapping[str, Field] = {}  # features whose values come from the text files

    _download: Download | None = None

    def _features(self, arrays: Mapping[str, Array]) -> Any:
        fields = {feature: array.field for feature, array in arrays.items()}
        return features_for({**fields, **self.LISTED_FIELDS})

    def _find_sources(self, dl_manager: Any) -> Sources:
        self._download = None
        root = tfds_private.manual_dir(dl_manager)
        path = locate(root, self.LAYOUT)
        if path is None:
            self._download = self._fetch(dl_manager, root)
            return Sources(self._download.path.parent, (self._download.path,))
        bundle = Bundle(path, self.LAYOUT)
        return Sources(path.parent if bundle.zipped else path, tuple(bundle.source_files()))

    def _fetch(self, dl_manager: Any, root: Path) -> Download:
        manual_route = instructions(self.name, self.LAYOUT)
        mirror = mirror_url(self.LAYOUT.zip_name)
        # Whoever names a folder expects the data in it, not a download of a gigabyte.
        if mirror is None and root != Path(dl_manager.download_dir, "manual").absolute():
            cause = f"it holds neither {self.LAYOUT.zip_name} nor {self.LAYOUT.folder}/"
            remedy = f"{manual_route} Without --manual_dir, the build tries to download it."
            raise SourceError(root, cause if root.exists() else "no such folder", remedy)
        url = mirror or OFFICIAL_HOST + self.LAYOUT.zip_name
        return Download(self, dl_manager, url, manual_route)

    def _plan(self, sources: Sources) -> Plan:
        only = sources.files[0]
        zipped = len(sources.files) == 1 and not self.LAYOUT.names_data(only.name)
        try:
            return self._plan_bundle(only if zipped else sources.root)
        except SourceError as error:
            if self._download is None:
                raise
            path, cause, _ = error.args
            member = path.removeprefix(str(only)).lstrip("/")
            raise self._download.refusal(f"{member}: {cause}" if member else cause) from None

    def _plan_bundle(self, path: Path) -> Plan:
        zip_matches = self._check_zip(path)
        bundle = Bundle(path, self.LAYOUT)
        groups = bundle.groups()
        names = [name for members in groups.values() for name in members]
        paths = bundle.on_disk(names, self._scratch_dir)
        files = [DataFile(name, paths[name], bundle.shown(name)) for name in names]
        arrays = pointnet_arrays.without_absent(files, self._arrays(bundle))
        headers = {file.name: pointnet_arrays.read_header(file, arrays) for file in files}
        splits = self._splits(bundle, {g: [headers[n] for n in groups[g]] for g in groups})
        for file in files:
            pointnet_arrays.check_labels(file, arrays)
        synthetic = any(header.synthetic for header in headers.values())
        notes = {} if synthetic else self._check_members(path, paths, zip_matches)
        if unlisted := bundle.unlisted(names):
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
    ) -> dict[str, Any]:
        differing = checksums.differing_members(self._checksums_path, members)
        if differing and self._download and not (zip_matches or self._download.registering):
            raise SourceError(path, checksums.describe(differing), "")
        return checksums.mark_mismatches(path, [path.name] * (zip_matches is False) + differing)

    def _arrays(self, bundle: Bundle) -> Mapping[str, Array]:
        """`ARRAYS`, under the archive's own class names where it has a list of them."""
        if self.LAYOUT.class_list not in bundle:
            return self.ARRAYS
        names = bundle.class_names()
        label = self.ARRAYS["label"]
        field = dataclasses.replace(label.field, class_names=names)
        return {**self.ARRAYS, "label": dataclasses.replace(label, field=field)}

    def _metadata(self, arrays: Mapping[str, Array]) -> dict[str, Any]:
        return {
            "columns": {name: list(a.columns) for name, a in arrays.items() if a.columns},
            "class_names": {
                name: list(array.field.class_names)
                for name, array in arrays.items()
                if array.field.class_names and array.field.shape
            },
        }

    def _describe(self, **details: Any) -> tfds.core.DatasetInfo:
        """The body of `_info`."""
        metadata = {**self._metadata(self.ARRAYS), **details.pop("metadata", {})}
        return tfds.core.DatasetInfo(
            builder=self,
            features=self._features(self.ARRAYS),
            metadata=tfds.core.MetadataDict(metadata),
            homepage="https://github.com/charlesq34/pointnet",
            **details,
        )

    def _splits(self, bundle: Bundle, groups: Mapping[str, list[Header]]) -> dict[str, list[Part]]:
        """Each group of files is a split, unless a builder knows better."""
        return {
            split: [
                Selection(header.file, range(*block)).as_part()
                for header in headers
                for block in header.blocks
            ]
            for split, headers in groups.items()
        }

    def _generate_examples(self, part: Part) -> Rows:
        chosen: Selection = part.detail
        stop = chosen.rows[-1] + 1
        arrays = pointnet_arrays.read_rows(chosen.file, self._shared, part.start, stop)
        if len(chosen.rows) < stop - part.start:
            places = [row - part.start for row in chosen.rows]
            arrays = {feature: values[places] for feature, values in arrays.items()}
        keys = [f"{chosen.file.name}:{row}" for row in chosen.rows]
        return Rows([Block(keys, {**arrays, **chosen.columns})])
