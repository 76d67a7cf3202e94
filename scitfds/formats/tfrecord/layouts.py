"""The features of some records: inferred, refined by a spec, or by a built-in layout."""

import dataclasses
from collections.abc import Callable, Mapping

import numpy as np

from scitfds.errors import SourceError
from scitfds.formats.tables import listed
from scitfds.formats.tfrecord.columns import ExampleColumn, inferred, specified
from scitfds.formats.tfrecord.keys import KeyCensus
from scitfds.formats.tfrecord.options import RecordOptions, Wanted, parse_type
from scitfds.storage.tfrecord.examples import BYTES, FLOATS, INTS, LIST_TYPES
from scitfds.support.types import Json

_REDSHIFTS = 4
_POINT_KEYS = ("x", "y", "z", "norm_x", "norm_y", "norm_z", "r", "g", "b")
# The converter's names are swapped. This is what the nine lists hold.
_POINT_COLUMNS = ["x", "y", "z", "r", "g", "b", "norm_x", "norm_y", "norm_z"]
_IMAGE, _LABEL = "image/encoded", "image/class/label"
_OPTIONAL_IMAGE_KEYS: dict[str, bytes | int] = {
    "image/format": b"",
    "image/height": -1,
    "image/width": -1,
}


def _cosmoflow(found: KeyCensus, options: RecordOptions) -> dict[str, ExampleColumn]:
    side = max(1, round((max(found.keys["x"].sizes, default=0) / 2 / _REDSHIFTS) ** (1 / 3)))
    cube = ExampleColumn(("x",), BYTES, np.dtype(np.int16), (side, side, side, _REDSHIFTS))
    return {"x": cube, "y": inferred(found, "y")}


def _imagenet(found: KeyCensus, options: RecordOptions) -> dict[str, ExampleColumn]:
    offset = 1 if options.label_offset is None else options.label_offset
    columns = {
        "image": ExampleColumn((_IMAGE,), BYTES, LIST_TYPES[BYTES], ()),
        "label": ExampleColumn((_LABEL,), INTS, LIST_TYPES[INTS], (), default=-1, offset=offset),
    }
    for key, default in _OPTIONAL_IMAGE_KEYS.items():
        kind = BYTES if isinstance(default, bytes) else INTS
        columns[key] = ExampleColumn((key,), kind, LIST_TYPES[kind], (), default)
    return columns


def _pointnet(found: KeyCensus, options: RecordOptions) -> dict[str, ExampleColumn]:
    shape = inferred(found, "x").shape or (1,)
    points = ExampleColumn(_POINT_KEYS, FLOATS, LIST_TYPES[FLOATS], shape)
    return {"points": points, "label": inferred(found, "label")}


@dataclasses.dataclass(frozen=True)
class _Converter:
    """The records that a well-known converter writes."""

    needs: dict[str, str]
    columns: Callable[[KeyCensus, RecordOptions], dict[str, ExampleColumn]]
    supervised_keys: tuple[str, str]
    metadata: dict[str, Json] = dataclasses.field(default_factory=dict)

    def lacking(self, found: KeyCensus) -> list[str]:
        return [
            k for k, kind in self.needs.items() if k not in found.keys or found.keys[k].kind != kind
        ]


_LAYOUTS = {
    "cosmoflow": _Converter({"x": BYTES, "y": FLOATS}, _cosmoflow, ("x", "y")),
    "imagenet": _Converter({_IMAGE: BYTES}, _imagenet, ("image", "label")),
    "pointnet": _Converter(
        {**dict.fromkeys(_POINT_KEYS, FLOATS), "label": INTS},
        _pointnet,
        ("points", "label"),
        {"columns": {"points": _POINT_COLUMNS}},
    ),
}


@dataclasses.dataclass(frozen=True)
class Schema:
    columns: dict[str, ExampleColumn]
    supervised_keys: tuple[str, str] | None = None
    metadata: dict[str, Json] = dataclasses.field(default_factory=dict)


def likely_layout(found: KeyCensus) -> str | None:
    return next((name for name, layout in _LAYOUTS.items() if not layout.lacking(found)), None)


def schema_of(
    found: KeyCensus, options: RecordOptions, more: Mapping[str, Wanted] | None = None
) -> Schema:
    """Every key that was seen is in some column. `more` adds to the options' spec."""
    spec = {key: parse_type(key, text) for key, text in options.spec.items()} | dict(more or {})
    schema = Schema({}) if options.layout is None else _by_layout(found, options, spec)
    columns = schema.columns
    used = {key for column in columns.values() for key in column.keys}
    for key in sorted(found.keys.keys() - used):
        if key in columns:
            cause = f"its key '{key}' has the name of a feature of the {options.layout} layout"
            raise SourceError(found.path, cause, "Read it without a layout.")
        columns[key] = inferred(found, key)
    for name, wanted in spec.items():
        base = columns.get(name) or _unseen(found, name, wanted, list(columns))
        columns[name] = specified(found, base, wanted)
    return schema


def _by_layout(found: KeyCensus, options: RecordOptions, spec: Mapping[str, Wanted]) -> Schema:
    layout = _LAYOUTS[str(options.layout)]
    if lacking := layout.lacking(found):
        key = lacking[0]
        cause = f"the {options.layout} layout needs a {layout.needs[key]} named '{key}'"
        remedy = f"Drop the layout or choose another. The keys are {listed(sorted(found.keys))}."
        raise SourceError(found.path, cause, remedy)
    columns = layout.columns(found, options)
    for name, column in columns.items():
        if name not in spec:  # for its checks
            specified(found, column, Wanted(column.dtype, column.shape))
    return Schema(columns, layout.supervised_keys, layout.metadata)


def _unseen(found: KeyCensus, key: str, wanted: Wanted, known: list[str]) -> ExampleColumn:
    """A key that no surveyed record has is a slip, unless the spec lets it be absent."""
    ragged = wanted.shape is not None and None in wanted.shape
    if wanted.default is None and (not ragged or found.is_complete):
        cause = f"the spec names '{key}', which is not among the features of its records"
        raise SourceError(found.path, cause, f"Choose from {listed(known, 20)}.")
    kind = {"O": BYTES, "f": FLOATS}.get(wanted.dtype.kind, INTS)
    return ExampleColumn((key,), kind, LIST_TYPES[kind], ())
