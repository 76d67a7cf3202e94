"""What users of gridded data want next: tiles of a scene, and the last year to test on."""

from collections.abc import Iterator
from typing import cast

import numpy as np

from scitfds.planning.axis_offers import holds_images
from scitfds.planning.choices import Alternative, Choices
from scitfds.planning.conversion import Conversion
from scitfds.planning.propose.ambiguities import CHANNEL_AXIS, SPACE_AXIS
from scitfds.planning.propose.metadata import TINY, Section, entries
from scitfds.planning.read.tables import main_feature, narrowed, read_whole
from scitfds.planning.step_offers import is_soon_read
from scitfds.planning.survey import Survey
from scitfds.storage.meaning.times import TimeScale
from scitfds.support.nests import joined
from scitfds.support.types import Json

_LEAST_SIDE, _LARGE_SIDE = 128, 1024
# By the number of axes.
_LONGEST_TILE = {2: 256, 3: 128}
_FEW_EXAMPLES = 16
_WITH_VALUES = "each tile but those in which all is missing"


def tiles(survey: Survey, choices: Choices, found: Conversion) -> Iterator[Alternative]:
    """Of whole files that are few, or large."""
    are_whole = choices.per == "file" or (holds_images(survey) and not choices.row_options)
    if choices.tile and is_soon_read(survey):
        yield Alternative(_WITH_VALUES, {"skip_missing": True})
    if not are_whole or choices.tile or choices.steps or choices.static:
        return
    main = main_feature(found.fields)
    shape = [length or 0 for length in found.fields[main].shape]
    dims = cast(list[str], dict(entries(found.metadata, "axes")).get(joined(main), []))
    of_space = [SPACE_AXIS.fullmatch(dim) and not CHANNEL_AXIS.fullmatch(dim) for dim in dims]
    axes = [n for n, is_space in enumerate(of_space) if is_space] or range(len(shape))
    axes = [axis for axis in axes if shape[axis] >= _LEAST_SIDE]
    if len(axes) not in _LONGEST_TILE:
        return
    least = min(shape[axis] for axis in axes)
    if least < _LARGE_SIDE and sum(found.counts.values()) > _FEW_EXAMPLES:
        return
    side = min(1 << (least // 4).bit_length() - 1, _LONGEST_TILE[len(axes)])
    named = {dims[axis] if any(of_space) else str(axis): side for axis in axes}
    is_plain = len(axes) == sum(length > TINY for length in shape)
    changes: dict[str, Json] = {"tile": [side] * len(axes) if is_plain else {**named}}
    if is_soon_read(survey):
        yield Alternative(_WITH_VALUES, changes | {"skip_missing": True})
    yield Alternative("each tile", changes)


def last_year(survey: Survey, choices: Choices, found: Conversion) -> Iterator[Alternative]:
    """Of maps whose dates run over several years."""
    name, tables = next(iter(found.dates), ()), [t for t in found.tables if t.num_rows]
    has_maps = any(field.shape for field in found.fields.values())
    is_agreed = joined(name) in found.metadata.get("units", {})
    if choices.new_splits or len(found.parts) > 1 or not (has_maps and is_agreed):
        return
    said = cast(Section, found.metadata.get("attributes", {}).get(joined(name), {}))
    ends = [(narrowed(tables[0], name), 0), (narrowed(tables[-1], name), tables[-1].num_rows - 1)]
    times = np.concatenate([read_whole(table, row, row + 1)[name] for table, row in ends])
    try:
        scale = TimeScale.parse(found.dates[name], str(said.get("calendar") or ""))
        first, last = (str(date).partition("-")[0] for date in scale.dates(times))
    except (ValueError, OverflowError):
        return
    if first < last:
        changes = {"split_at": [joined(name), f"test={last}"]}
        yield Alternative(f"in order, with {last} to test on", changes)
