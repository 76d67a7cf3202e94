"""The few arrays or columns that keep a source from being built, to offer the rest without them."""

import collections
import contextlib
from collections.abc import Hashable, Iterable, Mapping, Sequence
from shlex import quote

from scitfds.errors import SourceError
from scitfds.formats.contents import Array, Contents, absolute
from scitfds.formats.libraries.known import PICTURES
from scitfds.planning import names
from scitfds.planning.choices import Alternative, Choices
from scitfds.planning.propose.beside import kinds_in
from scitfds.planning.propose.pairing import has_roles
from scitfds.planning.propose.row_ids import ONLY_PAIRED
from scitfds.planning.read.arrays import OddArrays
from scitfds.planning.survey import Survey
from scitfds.support.nests import KeyPath, flatten


def ways_around(survey: Survey, choices: Choices, fault: SourceError) -> list[Alternative]:
    if choices.beside:  # where the odd array may be what says which rows go together
        return [ONLY_PAIRED]
    patterns: dict[KeyPath, str] = {}
    with contextlib.suppress(SourceError):
        files = list(survey.contents.values())
        if isinstance(fault, OddArrays):
            patterns = {array.name: _pattern(array, files[0]) for array in fault.arrays}
        else:
            odd = [path for file in files for path in file.problems]
            odd += _odd_columns(files) if files[0].table else _odd_arrays(files)
            patterns = {path: absolute(path) for path in odd}
    if not patterns:
        return []
    return [Alternative(f"without {names.listed(patterns)}", {"skip": [*patterns.values()]})]


def way_for_photos(survey: Survey, choices: Choices, fault: SourceError) -> str:
    """Grey ones beside colour ones are no one feature as they are stored. Empty for all others."""
    if survey.files.format is not PICTURES:
        return ""
    with contextlib.suppress(SourceError):
        ranks = {array.ndim for one in survey.contents.values() for array in one.arrays}
        if len(ranks) > 1 and not (choices.beside or has_roles(kinds_in(survey))):
            command = f"scitfds build image_archive --manual_dir {quote(str(survey.files.root))}"
            return f"To read grey and colour photos as RGB, a class a folder, run `{command}`."
    is_odd = isinstance(fault, OddArrays)
    return "Save them all in one mode, as with Pillow's convert('RGB')." if is_odd else ""


def _pattern(array: Array, contents: Contents) -> str:
    """For it and its namesakes in other records, but for no group or deeper array of that name."""
    short, depth = names.anywhere(array.name), len(array.path) - len(array.name)
    own = absolute((*["*"] * depth, *array.name))
    matched = (other for other in contents.arrays if names.matches(short, other.path))
    return short if all(names.matches(own, other.path) for other in matched) else own


def _odd_arrays(files: Sequence[Contents]) -> list[KeyPath]:
    """Those of another type or rank. One that some files lack has a question of its own."""
    each = ({a.path: a.schema for a in file.arrays if a.size} for file in files)
    return [path for path, kinds in _kinds(each).items() if len(kinds) > 1]


def _odd_columns(files: Sequence[Contents]) -> list[KeyPath]:
    """None if the tables have so little in common that they are different tables."""
    if len(files) < 2:
        return []
    tables = [flatten(file.table().fields) for file in files if file.table]
    kinds = _kinds({k: (f.dtype, len(f.shape)) for k, f in one.items()} for one in tables)
    odd = [name for name, some in kinds.items() if max(some.values()) < len(tables)]
    return odd if len(odd) == 1 or 2 * len(odd) < len(kinds) else []


def _kinds(each: Iterable[Mapping[KeyPath, Hashable]]) -> dict[KeyPath, dict[Hashable, int]]:
    found: dict[KeyPath, dict[Hashable, int]] = collections.defaultdict(collections.Counter)
    for some in each:
        for name, kind in some.items():
            found[name][kind] += 1
    return found
