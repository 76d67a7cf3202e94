"""The tables near a source's files, and the columns in them that name those files."""

import contextlib
import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from scitfds.errors import ScitfdsError
from scitfds.formats.base import suffix
from scitfds.formats.parts import Field
from scitfds.planning.keys import is_one_value
from scitfds.planning.read.lookup import as_key, keys_in
from scitfds.planning.read.one_column import whole_column
from scitfds.planning.spellings import loosest, spelled, split_of_table
from scitfds.planning.split_names import split_in, split_of_file
from scitfds.planning.survey import Survey, once_a_survey
from scitfds.planning.two_formats import TABLE_SUFFIXES, is_a_form
from scitfds.support.nests import KeyPath, flatten, joined

_MOST_TABLES, _MOST_KEYS = 3, 8
# A table that nobody has asked for is read only if that is quick.
_MOST_BYTES = 64 << 20
_KEY = re.compile(r"(?i:(.*[^a-z])?(id|key|name|file|filename|path|no|number))|.*[a-z]I[dD]")
_COUNTER = re.compile(r"(unnamed|column|index|row|level)[\W_\d]*|[\W_\d]*", re.I)


def tables_near(survey: Survey) -> Iterator[tuple[Path, bool]]:
    """With whether each is among the files that were given. Parts count as their folder."""
    files = survey.files
    inside = _likely(files.passed_over)
    homes = {path.parent for path in files.paths} | {files.root}
    parts = [path.parent for path in inside if path.parent not in homes]
    folders = [folder for folder in dict.fromkeys(parts) if parts.count(folder) > 1]
    are_few = len(inside) <= _MOST_TABLES
    found = [*folders, *_as_parts(survey, inside), *inside] if are_few else folders
    yield from ((path, True) for path in found[: 2 * _MOST_TABLES])
    if found or next(iter(survey.contents.values())).table:
        return
    with contextlib.suppress(OSError):
        above = _likely(sorted(Path(one) for one in os.scandir(files.root.parent) if one.is_file()))
        small = [path for path in above if _are_small([path])]
        own = split_in(files.root.name)
        small = [path for path in small if not own or split_in(path.name) in (own, None)]
        yield from ((path, False) for path in small if len(above) <= _MOST_TABLES)


def _likely(paths: Iterable[Path]) -> list[Path]:
    """The training set's table comes first, since another may lack the labels."""
    tables = (path for path in paths if suffix(path) in TABLE_SUFFIXES and not is_a_form(path))
    return sorted(tables, key=lambda path: split_of_table(path) not in ("train", None))


def _as_parts(survey: Survey, paths: Sequence[Path]) -> Iterator[Path]:
    """A glob for tables of the same columns, each of another split."""
    splits = {split_of_file(survey.files.relative(path)) for path in paths}
    if not 1 < len(paths) == len(splits - {None}):
        return
    end = os.path.commonprefix([str(path)[::-1] for path in paths])[::-1]  # noqa: RUF071
    pattern = f"{os.path.commonpath(paths)}/*{end}"
    with contextlib.suppress(ScitfdsError):
        is_exact = {*map(Path, glob.glob(pattern))} == {*paths} and _are_small(paths)
        if is_exact and len({tuple(survey.table_at(path).fields) for path in paths}) == 1:
            yield Path(pattern)


def _are_small(paths: Iterable[Path]) -> bool:
    return all(path.is_file() and path.stat().st_size <= _MOST_BYTES for path in paths)


def key_columns(survey: Survey, path: Path, is_given: bool) -> list[KeyPath]:
    """The likeliest first. Numbers fit by chance, so those of any table nearby are not taken."""
    try:
        fields = flatten(survey.table_at(path).fields)
    except ScitfdsError:
        return []
    kinds = {name: field.dtype.kind for name, field in fields.items() if is_one_value(field)}
    keys = [name for name, kind in kinds.items() if kind in ("iuO" if is_given else "O")]
    keys = [name for name in keys if not _COUNTER.fullmatch(name[-1]) or kinds[name] == "O"] or keys
    return sorted(keys, key=lambda name: (kinds[name] != "O", not _KEY.fullmatch(name[-1])))


def has_no_key(survey: Survey, path: Path, features: Mapping[KeyPath, Field]) -> bool:
    """Nor have the examples, so only the order of its rows can say which those describe."""
    try:
        columns = [*flatten(survey.table_at(path).fields)]
    except ScitfdsError:
        return False
    is_counted = bool(columns[1:]) and any(_COUNTER.fullmatch(name[-1]) for name in columns)
    is_named = any(_KEY.fullmatch(name[-1]) for name in (*columns, *features))
    has_text = any(field.dtype.hasobject for field in features.values())
    return not (is_counted or is_named or has_text or features.keys() & columns)


@once_a_survey
def files_named_in(survey: Survey) -> tuple[str, str] | None:
    """A table and a column of it that names most of the files, or all those of a split."""
    files = [*map(as_key, survey.contents)]
    for path, is_given in tables_near(survey) if files[1:] and not survey.is_dated else ():
        is_small = _are_small([path]) or not path.exists()  # a glob is of small ones
        for key in key_columns(survey, path, is_given)[:_MOST_KEYS] if is_small else ():
            table = survey.table_at(path)
            if not table.num_rows or len(flatten(table.fields)) < 2:
                break
            classes = flatten(table.fields)[key].class_names or ()
            known = set(keys_in(whole_column(table, key), classes)[0])
            least = max(1, min(len(files), len(known)) // 2)
            if 2 * len(known) <= table.num_rows or len(loosest(files) & loosest(known)) <= least:
                continue
            if sum(one in known for one in spelled(files, known, path).values()) > least:
                return os.path.abspath(path), joined(key)
    return None
