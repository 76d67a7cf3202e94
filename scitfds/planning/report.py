"""What `scitfds inspect` shows."""

from collections.abc import Iterable, Iterator

from scitfds.planning import metadata, names, schema
from scitfds.planning.planning import Layout
from scitfds.planning.source import Source
from scitfds.planning.survey import Tree
from scitfds.support import nests

_MOST_TREE_LINES = 300
_MOST_SIBLINGS = 3
_WIDEST_NAME = 44


def printable(text: str) -> str:
    """Names from users' files must not drive the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _columns(rows: Iterable[tuple[str, str]]) -> Iterator[str]:
    rows = list(rows)
    width = min(max((len(name) for name, _ in rows), default=0), _WIDEST_NAME)
    return (f"  {name:<{width}}  {text}".rstrip() for name, text in rows)


def tree_lines(source: Source) -> Iterator[str]:
    found = source.files
    count = len(found.paths)
    yield f"{found.paths[0]}: {found.kind}" + f", the first of {count:,} files" * (count > 1)
    if source.trees:
        rows = list(_tree_rows(next(iter(source.trees.values()))))
        yield from _columns(rows[:_MOST_TREE_LINES])
        if len(rows) > _MOST_TREE_LINES:
            yield f"  ... and {len(rows) - _MOST_TREE_LINES:,} more"


def _tree_rows(tree: Tree) -> Iterator[tuple[str, str]]:
    entries = {
        **dict.fromkeys([*tree.skipped, *tree.problems], "unreadable"),
        **{array.path: array.summary for array in tree.arrays},
        **dict.fromkeys(tree.frames, "pandas"),
    }
    root: dict[str, dict] = {}
    for path in sorted(entries):
        branch = root
        for name in path:
            branch = branch.setdefault(name, {})

    def rows(branch: dict[str, dict], path: nests.KeyPath) -> Iterator[tuple[str, str]]:
        alike = [
            name for name, below in branch.items() if below and below == next(iter(branch.values()))
        ]
        folded = set(alike[1:]) if len(alike) > _MOST_SIBLINGS else set()
        for name, below in branch.items():
            if name not in folded:
                yield "  " * len(path) + name + "/" * bool(below), entries.get((*path, name), "")
                yield from rows(below, (*path, name))
        if folded:
            yield "  " * len(path) + f"... and {len(folded):,} more groups like '{alike[0]}'", ""

    return rows(root, ())


def summary(layout: Layout) -> str:
    counts = ", ".join(f"{name} {count:,}" for name, count in layout.counts.items())
    return f"One example is {layout.example}: {sum(layout.counts.values()):,} in all ({counts})."


def short_arrays(layout: Layout) -> list[str]:
    sides = [layout.metadata, *layout.metadata.get(metadata.BY_SOURCE, {}).values()]
    return list(dict.fromkeys(name for side in sides for name in side.get("arrays", {})))


def plan_lines(layout: Layout) -> Iterator[str]:
    yield summary(layout)
    label = layout.supervised_keys[1] if layout.supervised_keys else None
    features = [
        (nests.joined(name), schema.describe(field) + " (the label)" * (name == (label,)))
        for name, field in nests.flatten(layout.fields).items()
    ]
    kept = [(name, "array") for name in short_arrays(layout)]
    for key in ("units", "class_names", "columns", "attributes"):
        kept += (
            [(key, f"of {names.listed(layout.metadata[key])}")] if key in layout.metadata else []
        )
    skipped = [*layout.skipped.items(), *((name, "not chosen") for name in layout.left_out)]
    for title, rows in (("Features", features), ("Metadata", kept), ("Skipped", skipped)):
        if rows:
            yield from ("", f"{title}:", *_columns(rows))
    if layout.notices:
        yield from ("", *layout.notices)


def build_notices(layout: Layout) -> Iterator[str]:
    yield summary(layout)
    if arrays := short_arrays(layout):
        yield f"Kept as metadata, not as features: {names.listed(arrays)}."
    by_reason: dict[str, list[str]] = {}
    for name, reason in layout.skipped.items():
        by_reason.setdefault(reason, []).append(name)
    for reason, some in by_reason.items():
        yield f"Skipped {names.listed(some)}: {reason}."
    yield from layout.notices
