"""Source files as a dataset, with all that a converted one would say of itself."""

import functools
import json
import os
from collections.abc import Mapping
from typing import cast

import numpy as np
import xxhash

from scitfds.formats.stamps import check_unchanged
from scitfds.inplace.encodings import feature_of
from scitfds.inplace.examples import TableExamples
from scitfds.inplace.numbering import Numbering
from scitfds.inplace.plans import Planned
from scitfds.inplace.tables import Tables
from scitfds.loading.info import info_of
from scitfds.loading.splits.examples import InPlace
from scitfds.storage.described import Keys
from scitfds.storage.meaning.description import section
from scitfds.storage.schema import Feature
from scitfds.storage.slices import SplitSize, SplitSpec
from scitfds.support.distinct import distinct
from scitfds.support.types import Json

_ORIGIN = np.dtype([("file", np.uint32), ("row", np.int64)])


class Opened(InPlace):
    """What `scitfds.open` returns. It prints as `scitfds.info` does, and it pickles."""

    def __init__(self, planned: Planned) -> None:
        self._planned, files, choices = planned, planned.files, planned.choices
        self._conversion = conversion = planned.conversion
        self._tables = Tables(conversion.tables, planned.indexes)
        firsts, others = self._tables.firsts, len(files.paths) - 1
        self._splits = {name: Numbering.of(some, firsts) for name, some in conversion.parts.items()}
        self.full_name = files.paths[0].name + f" and {others:,} more" * bool(others)
        self.folder, self.kept_folder = os.fspath(files.root), planned.cache
        self.description = f"One example is {conversion.example}."
        fields = sorted(conversion.stored_fields.items())
        self.features = [feature_of(path, field, choices.zlib) for path, field in fields]
        self.supervised_keys = tuple(
            keys if isinstance(keys, str) else dict[str, Keys](sorted(keys.items()))
            for keys in conversion.supervised_keys or ()
        )
        self.in_source_order = bool(choices.in_order or choices.split_by or not choices.splits)
        self._static_tables = functools.cache(self._checked_static)

    def __reduce__(self) -> tuple[type["Opened"], tuple[Planned]]:
        return Opened, (self._planned,)

    def __repr__(self) -> str:
        return repr(info_of(self))

    def examples(self, split: SplitSpec) -> TableExamples:
        check_unchanged(self._planned.stamps)
        chosen = Numbering.chained(
            [(self._splits[name], some) for name, some in self.ranges(split)]
        )
        known = self.features, self._static_tables, self._planned.convert_command
        return TableExamples(self._tables, chosen, *known)

    def _checked_static(self, feature: Feature) -> Tables:
        (table,) = (one for one in self._conversion.static if one.name == feature.name)
        table.check_copies()
        return Tables([table], [None])

    @property
    def static(self) -> list[Feature]:
        return [
            Feature((*one.name.split("/"),), "bytes", one.dtype, one.shape, is_static=True)
            for one in self._conversion.static
        ]

    @property
    def options(self) -> Mapping[str, Json]:
        choices = self._planned.choices
        return {"converted": True, **choices.as_json(), "raw": choices.raw}

    @property
    def sizes(self) -> dict[str, SplitSize]:
        return {name: SplitSize([len(numbering)]) for name, numbering in self._splits.items()}

    @property
    def num_bytes(self) -> int:
        return sum(stamp.size for stamp in self._planned.stamps)

    @functools.cached_property
    def hashes(self) -> list[str]:
        """It stays if the files are moved together, and keep their times."""
        given, relative = self._planned.choices.given(), self._planned.files.relative
        stamps = [(relative(path), size, time) for path, size, time in self._planned.stamps]
        flags = [pair for pair in given.items() if pair[0] not in ("table", "static_files")]
        return [xxhash.xxh3_128_hexdigest(ascii([stamps, flags]).encode())]

    @property
    def shard_identities(self) -> dict[str, str]:
        return {name: f"{self.hashes[0]}-{n}" for n, name in enumerate(self._splits)}

    @functools.cached_property
    def _metadata(self) -> str:
        return json.dumps({**self._conversion.metadata, "synthetic": self._planned.is_synthetic})

    def metadata(self) -> dict[str, Json]:
        return json.loads(self._metadata)

    def class_names(self, feature: Feature) -> list[str]:
        field = self._conversion.fields.get(feature.path)
        listed = section(self._conversion.metadata, "class_names").get(feature.name)
        return [
            *(
                cast(list[str], listed)
                or (field.class_names or () if field and feature.num_classes else ())
            )
        ]

    def file_starts(self, split: str) -> list[int]:
        numbering = self._splits[split]
        if self._conversion.grids:  # no tile follows another
            return [*range(1, len(numbering))]
        starts = distinct(numbering.firsts[:-1], numbering.crossings(self._tables.firsts))
        return (
            distinct(starts, self._conversion.series_starts.get(split, [0]))[1:]
            .astype(int)
            .tolist()
        )

    def origins(self, split: str) -> tuple[np.ndarray, list[str]]:
        rows = self._splits[split].rows(np.arange(len(self._splits[split])))
        owners, found = self._tables.owners(rows), np.empty(len(rows), _ORIGIN)
        each = [self._planned.files.relative(table.path) for table in self._conversion.tables]
        names, files = np.unique(each, return_inverse=True)
        found["file"], found["row"] = files[owners], rows - self._tables.firsts[owners]
        for number, grid in enumerate(self._conversion.grids):
            own = slice(*owners.searchsorted([number, number + 1]))
            found["row"][own] = grid.locate(found["row"][own]).volumes
        return found, names.tolist()
