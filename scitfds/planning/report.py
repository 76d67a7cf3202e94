"""What `scitfds inspect` shows, and what `convert` says before it builds."""

from collections.abc import Iterable, Iterator

from scitfds.formats.contents import Contents
from scitfds.planning import names
from scitfds.planning.conversion import Conversion
from scitfds.planning.propose import metadata
from scitfds.planning.survey import Survey
from scitfds.storage.meaning.description import SECTIONS
from scitfds.support import nests

_MOST_TREE_LINES = 300
_MOST_SIBLINGS = 3
_WIDEST_NAME = 44


def _columns(rows: Iterable[tuple[str, str]]) -> Iterator[str]:
    rows = list(rows)
    width = min(max((len(name) for name, _ in rows), default=0), _WIDEST_NAME)
    return (f"  {name:<{width}}  {text}".rstrip() for name, text in rows)


def tree_lines(survey: Survey) -> Iterator[str]:
    paths, name = survey.files.paths, survey.files.format.name
    yield f"{paths[0]}: {name}" + (f", the first of {len(paths):,} files" if len(paths) > 1 else "")
    rows = list(_tree_rows(next(iter(survey.contents.values()))))
    yield from _columns(rows[:_MOST_TREE_LINES])
    if len(rows) > _MOST_TREE_LINES:
        yield f"  ... and {len(rows) - _MOST_TREE_LINES:,} more"


def _tree_rows(contents: Contents) -> Iterator[tuple[str, str]]:
    entries = {
        **dict.fromkeys([*contents.skipped, *contents.problems], "unreadable"),
        **{array.path: array.summary for array in contents.arrays},
        **dict.fromkeys(contents.frames, "pandas"),
    }
    root: dict[str, dict] = {}
    for path in sorted(entries):
        branch = root
        for name in path:
            branch = branch.setdefault(name, {})

    def rows(branch: dict[str, dict], path: nests.KeyPath) -> Iterator[tuple[str, str]]:
        first = next(iter(branch.values()), None)
        alike = [name for name, below in branch.items() if below and below == first]
        folded = set(alike[1:]) if len(alike) > _MOST_SIBLINGS else set()
        for name, below in branch.items():
            if name not in folded:
                shown = f"{name}/" if below else name
                yield "  " * len(path) + shown, entries.get((*path, name), "")
                yield from rows(below, (*path, name))
        if folded:
            yield "  " * len(path) + f"... and {len(folded):,} more groups like '{alike[0]}'", ""

    return rows(root, ())


def _summary(conversion: Conversion) -> str:
    counts = conversion.counts
    each = ", ".join(f"{name} {count:,}" for name, count in counts.items())
    return f"One example is {conversion.example}: {sum(counts.values()):,} in all ({each})."


def plan_lines(conversion: Conversion) -> Iterator[str]:
    yield _summary(conversion)
    label = conversion.supervised_keys[1] if conversion.supervised_keys else None
    features = [
        (nests.joined(name), field.summary + (" (the label)" if name == (label,) else ""))
        for name, field in conversion.fields.items()
    ]
    kept = [(name, "array") for name in dict(metadata.entries(conversion.metadata, "arrays"))]
    for key in (key for key in SECTIONS if key in conversion.metadata):
        kept.append((key, f"of {names.listed(conversion.metadata[key])}"))
    skipped = [*conversion.skipped.items(), *((n, "not chosen") for n in conversion.left_out)]
    for title, rows in (("Features", features), ("Metadata", kept), ("Skipped", skipped)):
        if rows:
            yield from ("", f"{title}:", *_columns(rows))
    if conversion.notices:
        yield from ("", *conversion.notices)


def build_notices(conversion: Conversion) -> Iterator[str]:
    yield _summary(conversion)
    if arrays := dict(metadata.entries(conversion.metadata, "arrays")):
        yield f"Kept as metadata, not as features: {names.listed(arrays)}."
    by_reason: dict[str, list[str]] = {}
    for name, reason in conversion.skipped.items():
        by_reason.setdefault(reason, []).append(name)
    for reason, some in by_reason.items():
        yield f"Skipped {names.listed(some)}: {reason}."
    yield from conversion.notices
