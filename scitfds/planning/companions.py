"""Asks about files that may belong to the same example: masks, and tables of labels."""

import os
import shlex

from scitfds.errors import SourceError
from scitfds.formats.contents import Array, Contents
from scitfds.formats.registry import OF_ONE_FAMILY
from scitfds.planning import names
from scitfds.planning.choices import Alternative, Ambiguity, Choices
from scitfds.planning.file_sets import MASK, Kinds, matched, tokens_of
from scitfds.planning.label_tables import files_named_in
from scitfds.planning.propose.beside import BESIDE, kinds_in, main_of, seem_beside
from scitfds.planning.propose.frames import is_squarish
from scitfds.planning.propose.pairing import are_folders, has_roles
from scitfds.planning.split_names import split_of_file
from scitfds.planning.survey import Survey


def ask_about(survey: Survey, choices: Choices) -> list[str]:
    """Returns the notices, where the choices leave nothing to ask."""
    notices = []
    is_open = not (choices.per or choices.groups or choices.row_options or choices.steps)
    is_open &= not (choices.tile or survey.is_dated) and len(survey.contents) > 1
    is_labelled = choices.table or choices.from_path or choices.label == "file"
    named = None if choices.table or choices.beside else files_named_in(survey)
    if named:
        flags = shlex.join(["--table", named[0], "--on", named[1]])
        notices.append(
            f"{os.path.basename(named[0])} names the files. For its columns, add: {flags}"
        )
    if is_open and all(map(_is_one_array, survey.contents.values())):
        if named and not is_labelled:
            _ask_about_labels(survey, *named)
        if not (choices.beside or is_labelled):
            _ask_about_pairs(survey)
    if is_open and choices.beside:
        _ask_about_frames(survey)
    formats = survey.files.by_format.keys()
    if not (choices.beside or formats <= OF_ONE_FAMILY) and len(formats) > 1:
        one, other = survey.files.by_format.items()
        cause = (
            f"it is {other[0].name}, but {one[1][0]} is {one[0].name}, and their names pair up. "
        )
        cause += "To take only one format, name its files"
        raise Ambiguity(other[1][0], cause, [BESIDE])
    return notices


def other_things(survey: Survey, choices: Choices) -> Kinds:
    """The kinds of file, if it is open whether they hold more of the same rows."""
    is_open = not (choices.beside or choices.per or choices.row_options or choices.steps)
    return kinds_in(survey) if is_open and seem_beside(survey) else {}


def _is_one_array(contents: Contents) -> bool:
    """With nothing to say that its first axis counts examples."""
    arrays = [array for array in contents.arrays if not array.is_coordinate and array.ndim]
    return len(arrays) == 1 and (arrays[0].is_image or not any(arrays[0].dimensions))


def _ask_about_labels(survey: Survey, table: str, column: str) -> None:
    name, changes = os.path.basename(table), {"table": table, "on": column}
    ways = [
        Alternative(f"each file, with its row of {name}", {"per": "file", **changes}),
        Alternative(f"each row, with its file's row of {name}", {"per": "row", **changes}),
        Alternative(f"each file, without {name}", {"per": "file"}),
    ]
    raise Ambiguity(table, f"its '{column}' names the other files, so it may hold labels", ways)


def _ask_about_pairs(survey: Survey) -> None:
    """Equal names in two folders are the parts of one example, or examples of two classes."""
    kinds = kinds_in(survey)
    if len(kinds) < 2 or any(map(str.isdigit, kinds)):
        return
    found = matched(kinds)
    sets = [some for some in found.sets if len(some) == len(kinds)]
    if len(sets) <= max(min(map(len, kinds.values())) // 2, not has_roles(kinds)):
        return
    for file, kind in found.lone if has_roles(kinds) else ():
        cause = f"no file like {kinds[kind][0]} goes with it, though the others pair up"
        remedy = "Add that, or move this away. If the files are no pairs, add --per file or row."
        raise SourceError(survey.contents[file].path, cause, remedy)
    # Each class counts its files from the start, but would hardly repeat another's names.
    words = [_words_of(next(iter(some.values()))) for some in sets]
    is_counted = all(some == words[0] for some in words)
    if is_counted and not (has_roles(kinds) or are_folders(kinds)):
        return
    first, second, *_ = sets[0].values()
    is_stack = len(sets) == len({split_of_file(next(iter(some.values()))) for some in sets})
    pers: tuple[str, ...] = ("row", "file") if is_stack else ("file", "row")
    ways = [Alternative(f"each {per}, side by side", {"beside": True, "per": per}) for per in pers]
    if main_of(survey.contents[first]).is_image:
        pers, ways = ("file",), [BESIDE]
    if not has_roles(kinds):
        pattern = "|".join(map(_as_pattern, sorted(kinds, key=len, reverse=True)))
        classes = {"from_path": f"(?P<class>{pattern})", "label": "class"}
        meaning = f"the classes {names.listed(kinds)} from the paths"
        apart = [
            Alternative(f"each {per}, with {meaning}", {"per": per, **classes}) for per in pers
        ]
        ways = [*apart, *ways] if is_counted else [*ways, *apart]
    ways += (Alternative(f"each {per} on its own", {"per": per}) for per in pers)
    cause = f"it may belong to the same example as {first}, or be one more of its own"
    raise Ambiguity(survey.contents[second].path, cause, ways)


def _words_of(file: str) -> list[str]:
    return [token for token in tokens_of(file) if not token.isdigit()]


def _as_pattern(kind: str) -> str:
    """Its name has _ for whatever stood between its words."""
    return kind.replace("_", r"[\W_]*")


def _ask_about_frames(survey: Survey) -> None:
    """The lines of an image and of its mask are as many, and still no examples."""
    kinds = kinds_in(survey)
    sets = [some for some in matched(kinds).sets if len(some) == len(kinds) > 1]
    held = [survey.contents[file] for file in sets[0].values()] if sets[1:] else []
    if not held or not all(map(_is_one_array, held)):
        return
    least, *others = mains = sorted(map(main_of, held), key=lambda array: array.ndim)
    is_frame = least.ndim == 2 and is_squarish(least.shape)
    is_volume = least.ndim > 2 and are_folders(kinds) and any(map(MASK.fullmatch, kinds))
    if any(array.is_image for array in mains) or not (is_frame or is_volume):
        return
    if all(_lies_on(least, array) for array in others):
        cause = f"with {least.shape} in one file of a set, each set may be one example"
        ways = [Alternative(f"each {per}", {"per": per}) for per in ("file", "row")]
        raise Ambiguity(held[0].path, cause, ways)


def _lies_on(mask: Array, image: Array) -> bool:
    ours, theirs = ([n for n in array.shape if n > 1] for array in (mask, image))
    return ours in (theirs[: len(ours)], theirs[-len(ours) :]) or ours[:-1] == theirs[:-1] != []
