"""The flags that `inspect` and `convert` share: the sources, and what one example is."""

import argparse
import dataclasses
from typing import TYPE_CHECKING, Any

from scitfds.cli import common, csv_flags, record_flags
from scitfds.errors import UsageError
from scitfds.planning.choices import FORMS, PER, Choices

if TYPE_CHECKING:
    from scitfds.planning.plan_file import Request

_FLAGS_BY_READER = {"csv": csv_flags, "records": record_flags}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", nargs="*", metavar="SOURCE", help="files, folders or globs")
    add("--name", help="what tfds.load will know the dataset by")
    add("--plan", metavar="FILE", help="take what is not given here from a saved plan")
    add("--save_plan", metavar="FILE", help="save the plan as JSON, to edit and run again")
    many: dict[str, Any] = {"nargs": "+", "action": "extend"}
    switch: dict[str, Any] = {"action": "store_const", "const": True}

    add = parser.add_argument_group(
        "what one example is", "Names may hold * and ?. A leading / starts at the file's root."
    ).add_argument
    add("--arrays", metavar="NAME", help="use only these arrays, groups, keys or columns", **many)
    add("--skip", metavar="NAME", help="leave these out", **many)
    add("--per", choices=PER, help="one example for each")
    add("--rows_of", metavar="ARRAY", help="take this array's rows, where lengths differ")
    add("--axis", type=_axis, help="the axis of examples: a number, or a dimension's name")
    add("--groups", metavar="PATTERN", help="the groups that are examples, such as 'data/*'")
    add("--window", type=common.positive_int, metavar="N", help="one example for each N rows")
    add(
        "--ragged",
        nargs="+",
        action="append",
        metavar=("ARRAYS INDEX", "FORM"),
        help=f"cut ARRAYS into runs by INDEX, which holds {', '.join(FORMS)}; may be repeated",
    )
    add("--stack", help="use the rows of groups, arrays or pandas keys, end to end", **switch)
    add("--join", help="put pandas keys with one index side by side", **switch)

    add = parser.add_argument_group("the dataset").add_argument
    add("--label", metavar="FEATURE", help="the target, for as_supervised=True")
    add("--splits", metavar="NAME=SHARE", help="such as train=0.8 test=0.2", **many)
    add("--no_splits", help="do not take train or test in a name for a split", **switch)
    add("--keep_order", help="store in source order, and divide --splits by position", **switch)
    add("--zlib", help="compress the arrays", **switch)
    for flags in _FLAGS_BY_READER.values():
        flags.add_arguments(parser)


def _axis(text: str) -> int | str:
    return int(text) if text.removeprefix("-").isdecimal() else text


def _fractions(words: list[str]) -> dict[str, float]:
    pairs = [pair.partition("=") for word in words for pair in word.split(",")]
    try:
        return {name: float(share) for name, _, share in pairs}
    except ValueError:
        raise UsageError(
            f"--splits takes NAME=SHARE, such as train=0.8 test=0.2, not {' '.join(words)}."
        ) from None


def request(args: argparse.Namespace) -> "Request":
    from scitfds.planning import plan_file

    options = {field.name: getattr(args, field.name, None) for field in dataclasses.fields(Choices)}
    options["splits"] = args.splits and _fractions(args.splits)
    for reader, flags in _FLAGS_BY_READER.items():
        given = flags.options(args)
        defaults = vars(type(given)())
        options[reader] = {k: v for k, v in vars(given).items() if v != defaults[k]} or None
    return plan_file.request(args.sources, args.name, options, args.plan)


def plan_words(args: argparse.Namespace) -> list[str]:
    """For the commands that a question prints: a plan may hold what no flag can say."""
    return [f"--plan={args.plan}"] if args.plan else []
