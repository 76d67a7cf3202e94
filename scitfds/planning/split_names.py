"""The three standard splits, and how the names of files, folders and arrays mark them."""

import contextlib
import contextvars
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import PurePosixPath

from scitfds.errors import UsageError

SPLITS = ("train", "validation", "test")
UNASSIGNED = "unassigned"
_SPLIT_BY_MARKER = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "test": "test",
    "testing": "test",
}
_ANY_MARKER = re.compile("|".join(_SPLIT_BY_MARKER), re.IGNORECASE)
_BY_SHORT_MARKER = {"Tr": "train", "Ts": "test"}
_SHORT_MARKER = re.compile(rf"([a-z]{{3,}})({'|'.join(_BY_SHORT_MARKER)})")
_WHOLE_WORD = re.compile(r"[A-Za-z]+")
_CAMEL_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SEPARATORS = "_-. "
# The names that mark a split only beside others, each spelled as usual. None outside of planning.
_with_dev = contextvars.ContextVar[Mapping[str, str] | None]("with_dev", default=None)


def dev_names(paths: Iterable[Sequence[str]]) -> dict[str, str]:
    """`dev` is also a device or a deviation, so it needs a twin: `dev_x` beside `train_x`."""
    paths = list(paths)
    names = {name for path in paths for name in path if "dev" in name.lower()}
    spelled = {name: new for name in names if (new := _with_val(name))}
    twins, found = set[tuple[str, ...]](), {}
    for path in paths if spelled else ():
        for depth, name in enumerate(path):
            if (marked := marker_in(name)) and marked[0] != "validation":
                twins.add((*path[:depth], _letters(marked[1])))
            elif name in spelled and (marked := marker_in(spelled[name])):
                found[(*path[:depth], _letters(marked[1]), name)] = spelled[name]
    return {key[-1]: new for key, new in found.items() if key[:-1] in twins}


def short_names(folders: Iterable[str]) -> dict[str, str]:
    """`imagesTr`, `labelsTr` and `imagesTs` spelled out, if there are several such."""
    found = {name: parts for name in folders if (parts := _SHORT_MARKER.fullmatch(name))}
    spelled = {name: f"{parts[1]}_{_BY_SHORT_MARKER[parts[2]]}" for name, parts in found.items()}
    return spelled if len(spelled) > 1 else {}


def _with_val(name: str) -> str | None:
    spans = (span for span in _word_spans(name, False) if name[slice(*span)].lower() == "dev")
    if (span := next(spans, None)) is None or marker_in(name):
        return None
    start, stop = span
    word = "".join(
        b.upper() if a.isupper() else b for a, b in zip(name[start:stop], "val", strict=True)
    )
    return name[:start] + word + name[stop:]


def _letters(name: str) -> str:
    return re.sub(r"[\W\d_]", "", name.lower())


@contextlib.contextmanager
def knowing_dev(names: Mapping[str, str] | None) -> Iterator[None]:
    """Within it, these `dev_names` and `short_names` mark splits."""
    token = _with_dev.set(names)
    try:
        yield
    finally:
        _with_dev.reset(token)


def respelled(name: str) -> str:
    return names.get(name, name) if (names := _with_dev.get()) else name


def split_said(value: str) -> str | None:
    """Like `split_named`, for a value in a column of splits."""
    is_dev = value.lower() == "dev" and _with_dev.get() is not None
    return "validation" if is_dev else split_named(value)


def split_named(name: str) -> str | None:
    """The split that the whole of `name` stands for, if any."""
    return _SPLIT_BY_MARKER.get(respelled(name).lower())


def split_in(name: str, *, whole_words: bool = False) -> str | None:
    """The one split that `name` mentions, as `mnist_train_1s`, `TrainData` and `Xtrain` do.

    `whole_words` counts only the first kind, for names such as `FreightTrain` that may be classes.
    """
    marked = marker_in(name, whole_words=whole_words)
    return marked[0] if marked else None


def split_of_file(relative: str) -> str | None:
    """A folder that is named for a split decides; then the file; then a word in a folder."""
    *folders, file = PurePosixPath(relative).parts
    folders.reverse()
    found = itertools.chain(map(split_named, folders), map(split_in, (file, *folders)))
    return next(filter(None, found), None)


def marker_in(name: str, *, whole_words: bool = False) -> tuple[str, str] | None:
    """Like `split_in`, with what is left of the name without the marker."""
    if not _ANY_MARKER.search(name := respelled(name)):
        return None
    spans = _word_spans(name, whole_words)
    found = [(split, a, b) for a, b in spans if (split := _SPLIT_BY_MARKER.get(name[a:b].lower()))]
    if len({split for split, _, _ in found}) != 1:
        return None
    split, start, stop = found[0]
    before, after = name[:start].rstrip(_SEPARATORS), name[stop:]
    return split, before + (after if before else after.lstrip(_SEPARATORS))


def _word_spans(name: str, whole_words: bool) -> Iterator[tuple[int, int]]:
    for word in (_WHOLE_WORD if whole_words else _CAMEL_WORD).finditer(name):
        start, stop = word.span()
        yield start, stop
        if not whole_words and word[0][0] in "xyXY":
            yield start + 1, stop
        if not whole_words and word[0][-1] in "xyXY":
            yield start, stop - 1


def check_fractions(fractions: Sequence[float]) -> None:
    try:
        valid = len(fractions) == 3 and min(fractions) >= 0
        valid = valid and fractions[0] > 0 and math.isclose(sum(fractions), 1)
    except (TypeError, KeyError):
        valid = False
    if not valid:
        raise UsageError(
            "split_fractions must be the shares of train, validation and test, adding up to 1 "
            f"with train above 0, such as [0.8, 0.1, 0.1]. Got {fractions!r}."
        )


def in_last_split(name: str) -> str:
    """The notice for rows that are appended to splits which follow one another."""
    return (
        f"The splits are consecutive runs of rows, so the new rows go to '{name}', the last. "
        "To divide all rows afresh, build with --overwrite."
    )
