"""Finds the arrays that lie on the features' grid and have no rows, to offer --static for them."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence

from scitfds.errors import SourceError
from scitfds.formats.contents import Array, largest
from scitfds.planning import names
from scitfds.planning.choices import Alternative, Ambiguity, Choices
from scitfds.planning.propose.ambiguities import RECORD_AXIS
from scitfds.planning.propose.metadata import SHORT, TOO_LARGE, Metadata, entries
from scitfds.planning.propose.static import data_arrays
from scitfds.planning.read.tables import Fields
from scitfds.planning.survey import Survey
from scitfds.support.nests import joined


@contextlib.contextmanager
def for_files_of_their_own(survey: Survey, choices: Choices) -> Iterator[None]:
    """Turns a fault into a question, if some files hold only what the others' rows may share."""
    try:
        yield
    except SourceError as error:
        files = {label: data_arrays(one) for label, one in survey.contents.items()}
        if len(files) < 2 or not all(files.values()):
            raise
        main = largest(array for some in files.values() for array in some)
        own = {
            label: arrays
            for label, arrays in files.items()
            if all(a.path != main.path and _lies_on(a, main) for a in arrays)
        }
        if not own:
            raise
        arrays = [array for some in own.values() for array in some]
        cause = f"it has no rows, but {names.listed({a.path: None for a in arrays})} on the grid "
        cause += f"of the other files' '{main.path[-1]}'"
        ways = error.alternatives if isinstance(error, Ambiguity) else []
        path = survey.contents[next(iter(own))].path
        raise Ambiguity(path, cause, [as_static(arrays, choices), *ways]) from error


def in_no_example(survey: Survey, fields: Fields, described: Metadata) -> list[Array]:
    """The arrays on the features' grid that are skipped for their size, or are maps in metadata."""
    contents = next(iter(survey.contents.values()))
    skipped = {name for name, why in entries(described, "skipped") if TOO_LARGE in str(why)}
    kept = dict(entries(described, "arrays"))
    maps = [a for a in data_arrays(contents) if joined(a.name) in kept and a.ndim > 1]
    shapes = {
        field.shape[start:stop]
        for field in fields.values()
        for start, stop in itertools.combinations(range(len(field.shape) + 1), 2)
    }
    return [
        array
        for array in contents.arrays
        if (joined(array.path) in skipped or (array in maps and array.size > SHORT))
        and array.is_numbers
        and array.shape[array.shape[:1] == (1,) :] in shapes
    ]


def _lies_on(array: Array, main: Array) -> bool:
    """Whether it spans some axes of a row of `main`."""
    if not (any(array.dimensions) and any(main.dimensions)):
        return 1 < array.ndim < main.ndim and array.shape == main.shape[-array.ndim :]
    axes = {*zip(array.dimensions, array.shape, strict=True)}
    axes = {(dim, n) for dim, n in axes if n > 1 or not RECORD_AXIS.fullmatch(dim)}
    return bool(axes) and axes <= {*zip(main.dimensions[1:], main.shape[1:], strict=True)}


def as_static(arrays: Sequence[Array], choices: Choices) -> Alternative:
    paths = dict.fromkeys(array.path for array in arrays)
    words = [*choices.static, *map(names.anywhere, paths)]
    return Alternative(f"with {names.listed(paths)} stored once", {"static": [*words]})
