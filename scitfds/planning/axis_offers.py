"""The other axis that examples may lie along, where a format only suggests one."""

from collections.abc import Iterator

from scitfds.formats.contents import Array, largest
from scitfds.planning.choices import Alternative, Choices
from scitfds.planning.conversion import Conversion
from scitfds.planning.survey import Survey

_STACKED_ALONG = ("page", "t", "z")


def main_array(survey: Survey) -> Array | None:
    arrays = next(iter(survey.contents.values())).arrays
    return largest(arrays) if arrays else None


def holds_images(survey: Survey) -> bool:
    return bool((main := main_array(survey)) and main.is_image)


def other_axis(survey: Survey, choices: Choices, found: Conversion) -> Iterator[Alternative]:
    if not (main := main_array(survey)) or choices.per or choices.row_options or choices.tile:
        return
    if main.is_image and main.ndim > 2:
        named = (dim for dim in _STACKED_ALONG if dim in main.dims)
        if axis := next(named, None):
            yield Alternative(f"each slice along '{axis}'", {"axis": axis})
        elif not any(main.dims[:1]):
            yield Alternative("each slice of the first axis", {"axis": 0})
    # MATLAB's users put examples first or last.
    elif main.column_major and main.ndim > 1 and 1 < main.shape[0] != main.shape[-1] > 1:
        if found.tables[0].num_rows == main.shape[-1]:
            yield Alternative("the rows of the first axis", {"axis": 0})
        elif found.tables[0].num_rows == main.shape[0]:
            yield Alternative("each step along the last axis", {"axis": main.ndim - 1})
