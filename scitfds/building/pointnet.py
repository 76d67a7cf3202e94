"""What the builders of PointNet's three archives share."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from scitfds import tfds_private
from scitfds.building.builder import PartsBuilder, Plan
from scitfds.console import notice
from scitfds.errors import SourceError
from scitfds.sources import pointnet_arrays
from scitfds.sources.parts import Block, Part, Rows, Sources
from scitfds.sources.pointnet import Bundle, Layout, locate
from scitfds.sources.pointnet_arrays import Array, DataFile, Header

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
    LAYOUT: Layout
    ARRAYS: Mapping[str, Array]  # by feature

    def _find_sources(self, dl_manager: Any) -> Sources:
        root = tfds_private.manual_dir(dl_manager)
        path = locate(root, self.LAYOUT)
        if path is None:
            cause = f"it holds neither {self.LAYOUT.zip_name} nor {self.LAYOUT.folder}/"
            remedy = instructions(self.name, self.LAYOUT)
            raise SourceError(root, cause if root.exists() else "no such folder", remedy)
        bundle = Bundle(path, self.LAYOUT)
        return Sources(path.parent if bundle.zipped else path, tuple(bundle.source_files()))

    def _plan(self, sources: Sources) -> Plan:
        only = sources.files[0]
        zipped = len(sources.files) == 1 and not self.LAYOUT.names_data(only.name)
        bundle = Bundle(only if zipped else sources.root, self.LAYOUT)
        groups = bundle.groups()
        names = [name for members in groups.values() for name in members]
        paths = bundle.on_disk(names, self._scratch_dir)
        files = [DataFile(name, paths[name], bundle.shown(name)) for name in names]
        headers = {file.name: pointnet_arrays.read_header(file, self.ARRAYS) for file in files}
        splits = self._splits(bundle, {g: [headers[n] for n in groups[g]] for g in groups})
        for file in files:
            pointnet_arrays.check_labels(file, self.ARRAYS)
        notes: dict[str, Any] = {}
        if unlisted := bundle.unlisted(names):
            notice(f"Passing over {', '.join(unlisted)} in {bundle.path}: no list names them.")
            notes["unlisted_files"] = unlisted
        synthetic = any(header.synthetic for header in headers.values())
        return Plan(splits=splits, synthetic=synthetic, notes=notes)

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
        arrays = pointnet_arrays.read_rows(chosen.file, self.ARRAYS, part.start, stop)
        if len(chosen.rows) < stop - part.start:
            places = [row - part.start for row in chosen.rows]
            arrays = {feature: values[places] for feature, values in arrays.items()}
        keys = [f"{chosen.file.name}:{row}" for row in chosen.rows]
        return Rows([Block(keys, {**arrays, **chosen.columns})])
