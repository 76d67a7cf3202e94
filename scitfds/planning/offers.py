"""What a user may want on top of a reading that works, for `scitfds inspect` to offer."""

import collections
import os
import re
from collections.abc import Iterator
from typing import cast

from scitfds.formats.contents import Array, total_bytes
from scitfds.formats.tables import ListsOpener
from scitfds.planning import names
from scitfds.planning.axis_offers import holds_images
from scitfds.planning.choices import Alternative, Choices
from scitfds.planning.conversion import Conversion
from scitfds.planning.keys import find_feature
from scitfds.planning.label_tables import has_no_key, key_columns, tables_near
from scitfds.planning.propose import metadata, pyramids, static_offers
from scitfds.planning.propose.beside import BESIDE, seem_beside
from scitfds.planning.propose.group_offers import grouped_by, likely_keys
from scitfds.planning.propose.images import image_columns
from scitfds.planning.propose.other_tables import tables_beside
from scitfds.planning.propose.pairing import kinds_of
from scitfds.planning.propose.side_table import POSITION
from scitfds.planning.propose.steps import CLOCK, EPISODE_FILE, TIME
from scitfds.planning.propose.text_classes import is_one_text
from scitfds.planning.read.tables import main_feature
from scitfds.planning.split_names import marker_in, split_in
from scitfds.planning.step_offers import is_soon_read
from scitfds.planning.survey import Survey
from scitfds.support.nests import flatten, joined
from scitfds.support.types import Json

_MOST_CARRIED, _MOST_KEYS = 6, 4
_BOOKKEEPING = re.compile(r".*@(_.*|history|.*(date|created|creation|modified|uuid).*)", re.I)
_SPLIT_COLUMN = re.compile(r"(.*[/@_])?(split|subset|partition|set)(/codes)?", re.I)
_PARAMETER = re.compile(r"(?<![A-Za-z0-9])([A-Za-z]+)([_=-]?)([0-9]{1,5}(?:\.[0-9]+)?)(?![0-9])")


def _carried(survey: Survey, choices: Choices, found: Conversion) -> Iterator[Alternative]:
    sizes = {a.name: a.size for contents in survey.contents.values() for a in contents.arrays}
    small = (w for w in found.differing if sizes.get(tuple(w.split("/")), 1) <= metadata.TINY)
    if carried := [word for word in small if not _BOOKKEEPING.fullmatch(word)][:_MOST_CARRIED]:
        yield Alternative(f"with {names.listed(carried)}", {"carry": [*choices.carry, *carried]})
    elif not choices.from_path:
        yield from _parameters(survey)


def _static(survey: Survey, choices: Choices, found: Conversion) -> Iterator[Alternative]:
    if arrays := static_offers.in_no_example(survey, found.fields, found.metadata):
        yield static_offers.as_static(arrays, choices)


def _tables(survey: Survey, choices: Choices, found: Conversion) -> Iterator[Alternative]:
    for path, is_given in () if choices.table else tables_near(survey):
        keys = [*map(joined, key_columns(survey, path, is_given))]
        keys.sort(key=lambda key: not find_feature(found.fields, key))
        for key in keys[:_MOST_KEYS]:
            changes = {"table": os.path.abspath(path), "on": key}
            yield Alternative(f"with the columns of {path.name}", changes)
        if is_given and has_no_key(survey, path, found.fields):
            changes = {"table": os.path.abspath(path), "on": POSITION}
            yield Alternative(f"with the rows of {path.name}, in their order", changes)


def _fixed_lists(survey: Survey, choices: Choices, found: Conversion) -> Iterator[Alternative]:
    opener = next(iter(survey.without(choices.table).contents.values())).table
    if not isinstance(opener, ListsOpener) or choices.group_by or not is_soon_read(survey):
        return
    before, after = (flatten(table.fields) for table in (opener(), opener.with_fixed_lists()))
    if fixed := [name for name, field in after.items() if before.get(name) != field]:
        yield Alternative(f"with {names.listed(fixed)} as tensors", {"fixed_lists": True})


def _images(survey: Survey, choices: Choices, found: Conversion) -> Iterator[Alternative]:
    if is_soon_read(survey) and (some := image_columns(found.tables[0], [*found.fields])):
        changes: dict[str, Json] = {"images": [*choices.images, *some]}
        meaning = f"with {names.listed(some)} decoded"
        yield Alternative(meaning, changes)
        yield Alternative(f"{meaning}, all as RGB", changes | {"allow_mixed": True})


def _classes(survey: Survey, choices: Choices, found: Conversion) -> Iterator[Alternative]:
    """Of the label, if one is chosen."""
    texts = [joined(k) for k in found.labels if choices.label and is_one_text(found.fields[k])]
    if texts and is_soon_read(survey):
        changes: dict[str, Json] = {"classes": [*choices.classes, *texts]}
        yield Alternative(f"with {names.listed(texts)} as classes", changes)


def _groups(survey: Survey, choices: Choices, found: Conversion) -> Iterator[Alternative]:
    is_cut = choices.window or choices.ragged or choices.tile or choices.steps or choices.group_by
    if is_cut or choices.per_record or not is_soon_read(survey):
        return
    looked_up = [(choices.on.partition("=")[0],)] if choices.on else []
    for key in likely_keys(found.tables, looked_up):
        yield from grouped_by(key, {} if choices.table else tables_beside(survey))


def other_examples(survey: Survey, choices: Choices, found: Conversion) -> Iterator[Alternative]:
    if pyramids.has_any(next(iter(survey.contents.values()))):
        return
    yield from _groups(survey, choices, found)
    survey = survey.without(choices.table)
    has_rows = any(field.shape[1:] for field in found.fields.values())
    is_stray = has_rows and all(table.num_rows == 1 for table in found.tables)
    if is_stray and not (choices.per_record or choices.row_options or holds_images(survey)):
        yield Alternative("the rows of the second axis", {"axis": 1})
    elif choices.group_by:
        return
    elif EPISODE_FILE.search(survey.files.paths[0].name) and not choices.per:
        yield Alternative("each step of a file", {"per": "file", "steps": True})
    elif not (choices.ragged or choices.window) and _may_be_sequences(survey, found):
        if not choices.in_order and found.dates:
            yield Alternative("in order, for windows over time", {"keep_order": True})
        if not found.dates or _has_a_clock(survey, found):
            yield Alternative("each step of a sequence", {"steps": True})
    kinds = kinds_of(dict.fromkeys(survey.contents))
    are_named = len({re.sub("[0-9]", "", kind) for kind in kinds}) == len(kinds) > 1
    if not are_named or choices.label or choices.beside or found.labels or found.static:
        return
    if len(kinds) == len(survey.contents) and not choices.per_record:
        yield Alternative("one class a file", {"label": "file"})
    elif len(kinds) < len(survey.contents) and not choices.from_path:
        words = "|".join(map(re.escape, sorted(kinds, key=len, reverse=True)))
        changes = {"from_path": f"(?P<class>{words})", "label": "class"}
        yield Alternative(f"the classes {names.listed(kinds)} from the paths", changes)
    if seem_beside(survey):
        yield BESIDE


def _has_a_clock(survey: Survey, found: Conversion) -> bool:
    """Within an example, as the lead times of a forecast are."""
    arrays = next(iter(survey.contents.values())).arrays
    is_named = any(TIME.fullmatch(dim) for array in arrays for dim in array.dims[1:])
    steps = found.fields[main_feature(found.fields)].shape[0]
    clocks = (array for array in arrays if CLOCK.fullmatch(array.path[-1]))
    return is_named or steps is None or any(clock.size - steps in (0, 1) for clock in clocks)


def _may_be_sequences(survey: Survey, found: Conversion) -> bool:
    fields, arrays = found.fields, next(iter(survey.contents.values())).arrays
    if not (main := fields[main_feature(fields)]).shape:
        return False
    if holds_images(survey):
        return any(array.dims[:1] == ("t",) for array in arrays)
    if any(any(array.dimensions) for array in arrays):
        return any(TIME.fullmatch(dim) for array in arrays for dim in array.dims[1:])
    if (steps := main.shape[0]) is None:
        return bool(main.shape[1:]) or sum(f.shape[:1] == (None,) for f in fields.values()) > 1
    # Pictures are square, or of integers.
    is_no_picture = main.dtype.kind == "f" and main.shape[1:2] not in ((), (steps,))
    return is_no_picture or _has_a_clock(survey, found)


def _parameters(survey: Survey) -> Iterator[Alternative]:
    """A number after a word in the files' names, unless it only counts the files."""
    each = [_PARAMETER.findall(os.path.splitext(name)[0]) for name in survey.contents]
    groups = []
    for same in zip(*each, strict=False):
        words, numbers = {one[:2] for one in same}, {float(one[2]) for one in same}
        are_counts = all(n.is_integer() for n in numbers) and max(numbers) - min(numbers) < len(
            numbers
        )
        if len(words) == 1 < len(numbers) and not are_counts:
            word, gap = words.pop()
            groups.append((word, rf"{word}{gap}(?P<{word}>[0-9]+(?:\.[0-9]+)?)"))
    if groups:
        meaning = f"with {names.listed(word for word, _ in groups)} from the files' names"
        yield Alternative(meaning, {"from_path": ".*".join(pattern for _, pattern in groups)})


def own_splits(survey: Survey, choices: Choices, found: Conversion) -> Iterator[Alternative]:
    if choices.split_from or choices.new_splits:
        return
    arrays = next(iter(survey.contents.values())).arrays
    lists: dict[str, list[Array]] = collections.defaultdict(list)
    for array in (a for a in arrays if a.size in a.shape and a.elements[0].dtype.kind in "biuO"):
        *group, leaf = array.path
        if marked := marker_in(leaf):
            pattern = f"{marked[1]}*" if leaf.startswith(marked[1]) else f"*{marked[1]}"
            lists["/" + joined((*group, pattern) if marked[1] else tuple(group))].append(array)
    for pattern, some in lists.items() if len(found.parts) == 1 else ():
        are_small = 2 * total_bytes(some) < total_bytes(arrays)
        if pattern != "/" and are_small and len({split_in(a.path[-1]) for a in some}) > 1:
            yield Alternative(f"split as '{pattern}' lists them", {"split_from": pattern})
    named = cast(dict[str, object], found.metadata.get("class_names", {}))
    columns = (
        joined(name)
        for name, field in found.fields.items()
        if field.dtype.hasobject or field.class_names or joined(name) in named
    )
    for word in filter(_SPLIT_COLUMN.fullmatch, [*columns, *found.differing]):
        yield Alternative(f"split as '{word}' says", {"split_from": word})


# What seems to belong to the examples. Of each, the first alternative that works is taken.
ADDITIONS = (_static, _tables, _carried, own_splits, _fixed_lists, _images, _classes)
