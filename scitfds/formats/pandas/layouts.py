"""Where pandas puts names, values and the index, in its fixed and table formats."""

import codecs
import dataclasses
import functools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import h5py
import numpy as np

from scitfds.formats.contents import hollowness
from scitfds.formats.hdf5 import blocks as hdf5_blocks
from scitfds.formats.hdf5 import checks
from scitfds.formats.pandas import pickles
from scitfds.formats.pandas.columns import FrameColumn, Reader, attribute, objects, typed_attribute
from scitfds.formats.pandas.pickles import Opaque, PickleError
from scitfds.formats.parts import Field
from scitfds.formats.tables import distinct_names, time_units

# A categorical with more categories than this is stored as its values.
_MAX_CLASSES = 1 << 16
_MAX_COLUMNS = 100_000
_MAX_PICKLED_CELLS = 10_000_000
_TIME_UNITS: dict[object, str] = {7: "s", 8: "ms", 9: "us", 10: "ns"}  # NumPy's numbers for them

Label = tuple[str, ...]  # one entry a level; empty for no name
LabelledColumns = list[tuple[Label, FrameColumn]]


@dataclasses.dataclass
class StoredFrame:
    num_rows: int
    index: LabelledColumns
    columns: LabelledColumns
    level_names: list[Label]


def label_of(name: object, nested: bool = True) -> Label:
    if isinstance(name, tuple) and nested:
        return tuple("".join(label_of(level, nested=False)) for level in name)
    match name:
        case Opaque("_unpickle_timestamp", (int(count), _, _, *unit)):
            return (_date_label(count, _TIME_UNITS[unit[0]] if unit else "ns"),)
    try:
        return () if name is None else (str(pickles.as_json(name)),)
    except PickleError:
        return ()


def _date_label(count: int, unit: str) -> str:
    return str(np.datetime_as_string(np.array(count, f"M8[{unit}]"), unit="auto"))


def _labels(file: h5py.File, column: FrameColumn, count: int) -> list[str]:
    """The values of a short column, as names."""
    if count > _MAX_COLUMNS:
        raise ValueError(f"it has {count:,} columns, over the limit of {_MAX_COLUMNS:,}")
    reader = Reader(file, 0, count)
    if not count:
        return []
    if column.levels is not None:
        names = _labels(file, column.levels, _length(file[column.levels.key]))
        return [names[code] if code >= 0 else "" for code in reader.stored(column).tolist()]
    if column.coding == "pickle":
        return ["".join(label_of(item, nested=False)) for item in reader.stored(column)]
    values = reader(dataclasses.replace(column, missing_text=None)).tolist()
    if match := re.match(r"(\w+) since 1970-01-01", column.units or ""):
        return [_date_label(value, match[1].replace("days", "D")) for value in values]
    return ["".join(label_of(value)) for value in values]


def _length(dataset: h5py.Dataset) -> int:
    if "shape" in dataset.attrs:  # an empty array, stored as one dummy value
        return 0
    return len(objects(dataset) if _is_pickled(dataset) else dataset)


def _is_pickled(dataset: h5py.Dataset) -> bool:
    return attribute(dataset, "PSEUDOATOM") == "object"


def _array(group: h5py.Group, name: str) -> h5py.Dataset:
    dataset = checks.require(group.file, f"{group.name.rstrip('/')}/{name}")
    rows = max(dataset.shape or (0,))
    if error := hollowness([Path(dataset.file.filename)], f"'{dataset.name}'", rows):
        raise error
    return dataset


def _encoding(group: h5py.Group) -> str:
    return codecs.lookup(typed_attribute(group, "encoding", str, "") or "utf-8").name


def _typed(column: FrameColumn, kind: str, zone: object = None) -> FrameColumn:
    """Applies the name that pandas gives a column's type to the type that is stored."""
    dtype = column.field.dtype.newbyteorder("=")
    typed = functools.partial(dataclasses.replace, column, field=Field(dtype))
    if match := re.fullmatch(r"(datetime|timedelta)64(?:\[(\w+)(?:, (.+))?\])?", kind):
        unit, zone = match[2] or "ns", match[3] if zone is None else zone
        return typed(
            units=time_units(unit, zone is not None) if match[1] == "datetime" else unit,
            attributes={} if zone is None else {"time_zone": _zone_name(zone)},
        )
    if kind.startswith("period"):
        return typed(units=f"{kind} ordinals of pandas")
    if kind == "date":
        return typed(field=Field(np.dtype("i8")), coding="ordinal", units=time_units("days", False))
    if kind == "bool":
        return typed(field=Field(np.dtype(bool)))
    if dtype.kind == "S":
        return typed(field=Field(np.dtype(object)), coding="text")
    fits = dtype.kind in "biufc" and dtype.itemsize <= (16 if dtype.kind == "c" else 8)
    return typed(problem=None if fits else f"TensorFlow has no type for {dtype}")


def _zone_name(zone: object) -> str:
    match zone:
        case Opaque(_, (Opaque("timedelta", (int(days), int(seconds), *_)), *_)):
            minutes = (days * 86400 + seconds) // 60
            offset = f"{'+-'[minutes < 0]}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"
            return f"UTC{offset}" if minutes else "UTC"
        case Opaque(_, (str(name), *_)):
            return name
        case Opaque(name):
            return "UTC" if "utc" in name.lower() else "unknown"
    return "".join(label_of(zone))


def _period(frequency: object) -> str:
    return f"period[{getattr(frequency, 'name', 'unknown')}]"


def _coded(file: h5py.File, codes: FrameColumn, levels: FrameColumn) -> FrameColumn:
    """The values that `codes` point at. A code of -1 is a missing value."""
    field, dataset = levels.field, file[codes.key]
    if field.dtype.kind in "biu" and not levels.units and _length(dataset):
        blocks = (Reader(file, *rows).stored(codes) for rows in hdf5_blocks.row_ranges(dataset))
        if any(block.min() < 0 for block in blocks):
            field = Field(np.dtype(float))
    return dataclasses.replace(
        codes,
        field=field,
        levels=levels,
        units=levels.units,
        attributes=levels.attributes,
        problem=levels.problem,
    )


def _categorical(
    file: h5py.File, codes: FrameColumn, levels: FrameColumn, ordered: object
) -> FrameColumn:
    count = _length(file[levels.key])
    if not 0 < count <= _MAX_CLASSES:
        return _coded(file, codes, levels)
    names, _ = distinct_names([(name,) for name in _labels(file, levels, count)])
    field = Field(np.dtype("i8"), class_names=tuple(name for (name,) in names))
    return dataclasses.replace(codes, field=field, attributes={"ordered": True} if ordered else {})


def read_layout(group: h5py.Group) -> StoredFrame:
    is_table = str(attribute(group, "pandas_type")).endswith("_table")
    return _table_layout(group) if is_table else _fixed_layout(group)


def _fixed_layout(group: h5py.Group) -> StoredFrame:
    is_series = attribute(group, "pandas_type") == "series"
    num_rows, index = _fixed_axis(group, "index" if is_series else "axis1")
    if is_series:
        name = label_of(attribute(group, "name")) or ("values",)
        (values,) = _fixed_block(group, "values", num_rows, 1)
        return StoredFrame(num_rows, index, [(name, values)], [])
    columns: LabelledColumns = []
    for number in range(typed_attribute(group, "nblocks", int)):
        labels = _axis_labels(group, f"block{number}_items")
        block = _fixed_block(group, f"block{number}_values", num_rows, len(labels))
        columns += zip(labels, block, strict=True)
    level_names = [name for name, _ in _fixed_axis(group, "axis0")[1]]
    columns = _in_order(columns, _axis_labels(group, "axis0"))
    return StoredFrame(num_rows, index, columns, level_names)


def _in_order(columns: LabelledColumns, order: list[Label]) -> LabelledColumns:
    places = {label: place for place, label in reversed(list(enumerate(order)))}
    return sorted(columns, key=lambda named: places.get(named[0], len(order)))


def _axis_labels(group: h5py.Group, name: str) -> list[Label]:
    count, levels = _fixed_axis(group, name)
    return list(zip(*(_labels(group.file, column, count) for _, column in levels), strict=True))


def _fixed_axis(group: h5py.Group, name: str) -> tuple[int, LabelledColumns]:
    if attribute(group, f"{name}_variety") != "multi":
        return _length(_array(group, name)), [_fixed_level(group, name)]
    levels: LabelledColumns = []
    for number in range(typed_attribute(group, f"{name}_nlevels", int)):
        label, values = _fixed_level(group, f"{name}_level{number}")
        codes = _array(group, f"{name}_label{number}")
        levels.append(
            (label, _coded(group.file, FrameColumn(codes.name, Field(codes.dtype)), values))
        )
    return _length(codes), levels


def _fixed_level(group: h5py.Group, name: str) -> tuple[Label, FrameColumn]:
    dataset = _array(group, name)
    (column,) = _fixed_block(group, name, _length(dataset), 1)
    if attribute(dataset, "kind") == "category":
        _, levels = _fixed_level(group, f"{name}_categories")
        column = _categorical(group.file, column, levels, attribute(dataset, "ordered"))
    return label_of(attribute(dataset, "name")), column


def _fixed_block(group: h5py.Group, name: str, num_rows: int, width: int) -> Iterator[FrameColumn]:
    dataset = _array(group, name)
    stored_type = typed_attribute(dataset, "value_type", str, "")
    kind = typed_attribute(dataset, "kind", str, "") or stored_type
    if attribute(dataset, "index_class") == "period":
        kind = _period(attribute(dataset, "freq"))
    if dataset.id.get_type().get_class() == h5py.h5t.BITFIELD:
        kind = "bool"
    pickled, empty = _is_pickled(dataset), "shape" in dataset.attrs
    dtype = dataset.dtype
    if empty:
        dtype = np.dtype(stored_type if re.fullmatch(r"[a-z]+\d+|bool", stored_type) else "i8")
        dtype = np.dtype("S1") if kind in ("string", "object") else dtype
    column = FrameColumn(
        dataset.name,
        Field(dtype),
        encoding=_encoding(group),
        missing_text=str(attribute(dataset, "nan_rep", "nan") or "") or None,
        by_column=name.startswith("block")
        and not attribute(dataset, "transposed")
        and (pickled or dataset.ndim == 2),
    )
    if not pickled and not empty:
        _check_shape(dataset.shape, column, num_rows, width)
    for place in range(width):
        one = dataclasses.replace(column, place=place)
        if pickled:
            yield _pickled(dataset, dataclasses.replace(one, coding="pickle"), num_rows, width)
        else:
            yield _typed(one, kind, attribute(dataset, "tz"))


def _check_shape(shape: tuple[int, ...], column: FrameColumn, num_rows: int, width: int) -> None:
    shape = shape[::-1] if column.by_column else shape
    if shape != (num_rows, width) and (shape, width) != ((num_rows,), 1):
        raise ValueError(f"'{column.key}' has shape {shape}, not {(num_rows, width)}")


def _pickled(dataset: h5py.Dataset, column: FrameColumn, num_rows: int, width: int) -> FrameColumn:
    try:
        if num_rows * width > _MAX_PICKLED_CELLS:
            raise PickleError(
                f"it is in a pickle of over {_MAX_PICKLED_CELLS:,} values, which cannot be "
                "streamed; save the frame with format='table'"
            )
        if num_rows:
            _check_shape(objects(dataset).shape, column, num_rows, width)
        values = Reader(dataset.file, 0, num_rows).stored(column) if num_rows else np.empty(0)
        return dataclasses.replace(column, field=Field(pickles.object_dtype(values)))
    except PickleError as error:
        return dataclasses.replace(column, problem=str(error))


def _table_layout(group: h5py.Group) -> StoredFrame:
    table, info = _array(group, "table"), typed_attribute(group, "info", dict, {})
    if [axis for axis, _ in typed_attribute(group, "index_cols", list)] != [0]:
        raise ValueError("it was saved with its columns as the indexed axis")
    columns: LabelledColumns = []
    for member in typed_attribute(group, "values_cols", list):
        names = typed_attribute(table, f"{member}_kind", list)
        if table.dtype[member].shape not in ((len(names),), () if len(names) == 1 else None):
            raise ValueError(f"the names of '{member}' do not match its shape")
        column = _table_member(group, member, info.get(member, {}))
        columns += [
            (label_of(name), dataclasses.replace(column, place=place))
            for place, name in enumerate(names)
        ]
    _, order = typed_attribute(group, "non_index_axes", list)[0]
    columns = _in_order(columns, list(map(label_of, order)))
    level_names = list(map(label_of, info.get(1, {}).get("names", [])))
    if isinstance(levels := attribute(group, "levels"), list):
        # The levels of the index are stored as columns, and `index` only counts the rows.
        labels = list(map(label_of, levels))
        index = [named for named in columns if named[0] in labels]
        columns = [named for named in columns if named[0] not in labels]
    else:
        details = info.get("index", {})
        index = [(label_of(details.get("index_name")), _table_member(group, "index", details))]
    return StoredFrame(len(table), index, columns, level_names)


def _table_member(group: h5py.Group, member: str, details: Mapping[str, object]) -> FrameColumn:
    table = group["table"]
    kind = typed_attribute(table, "index_kind" if member == "index" else f"{member}_dtype", str, "")
    if kind == "integer" and details.get("freq") is not None:
        kind = _period(details["freq"])
    column = FrameColumn(
        table.name,
        Field(table.dtype[member].base),
        member=member,
        encoding=_encoding(group),
        missing_text=_missing_text(group, member),
    )
    if attribute(table, f"{member}_meta") != "category":
        return _typed(column, kind, details.get("tz"))
    if f"meta/{member}/meta/table" not in group:  # no categories: every value is missing
        return dataclasses.replace(column, field=Field(np.dtype("i8")))
    levels = group[f"meta/{member}/meta"]
    checks.check_readable(levels["table"])
    if attribute(levels["table"], "values_meta") == "category":
        raise ValueError(f"the categories of '{member}' have categories of their own")
    info = typed_attribute(levels, "info", dict, {})
    values = _table_member(levels, "values", info.get("values", {}))
    return _categorical(group.file, column, values, details.get("ordered"))


def _missing_text(group: h5py.Group, member: str) -> str | None:
    """The string that stands for a missing one. Newer stores choose it column by column."""
    own = attribute(group["table"], f"{member}_nan_rep")
    if member == "index":
        own = "nan" if own is None else own
    elif not own and not attribute(group, "data_col_nan_rep"):
        own = attribute(group, "nan_rep") or "nan"
    return str(own) if own else None
