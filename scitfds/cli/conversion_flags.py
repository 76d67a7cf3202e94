"""The flags that `inspect` and `convert` share: the sources, and what one example is."""

import argparse
from collections.abc import Callable
from functools import partial

from scitfds.cli import common
from scitfds.errors import UsageError
from scitfds.formats import registry
from scitfds.planning import plan_file
from scitfds.planning.choices import FORMS, PER, Choices


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", nargs="*", metavar="SOURCE", help="files, folders or globs")
    add("--name", help="what tfds.load will know the dataset by")
    add("--plan", metavar="FILE", help="take what is not given here from a saved plan")
    add("--save_plan", metavar="FILE", help="save the plan as JSON, to edit and run again")

    names = "Names may hold * and ?. A leading / starts at the file's root."
    add, switch, many = _group(parser, "What is one example?", names)
    add("--per", choices=PER, help="one example for each")
    switch("--steps", help="one example for each step of a trajectory or an episode")
    add("--window", type=common.positive_int, metavar="N", help="one example for each N rows")
    add("--rows_of", metavar="ARRAY", help="take this array's rows, where lengths differ")
    add("--axis", type=_axis, help="the axis of examples: a number, or a dimension's name")
    add("--groups", metavar="PATTERN", help="the groups that are examples, such as 'data/*'")
    cut = f"cut ARRAYS into runs by INDEX, which holds {', '.join(FORMS)}; may be repeated"
    many("--ragged", action="append", metavar=("ARRAYS INDEX", "FORM"), help=cut)
    switch("--stack", help="use the rows of groups, arrays or pandas keys, end to end")
    many("--arrays", help="use only these arrays, groups, keys or columns")
    many("--skip", help="leave these out")

    add, switch, many = _group(parser, "What goes with it?")
    many("--carry", metavar="WHAT", help="copy into each row: file, @attribute or a small array")
    add("--from_path", metavar="PATTERN", help="carry the (?P<name>...) groups found in the path")
    switch("--beside", help="the files hold different features of the same rows")
    switch("--join", help="put pandas keys with one index side by side")
    add("--table", metavar="FILE", help="add the columns of this CSV or Parquet table")
    add("--on", metavar="KEY", help="the column to look rows up by, or FEATURE=COLUMN")
    add("--label", metavar="WHAT", help="the target: a feature, or what --carry takes")

    add, switch, many = _group(parser, "Which split?")
    many("--splits", metavar="NAME=SHARE", help="such as train=0.8 test=0.2")
    add("--split_by", metavar="KEY", help="keep together an equal feature, file or sequence")
    add("--split_from", metavar="PATH", help="the source's column of splits, or lists of members")
    switch("--no_splits", help="do not take train or test in a name for a split")

    add, switch, many = _group(parser, "How is it stored?")
    switch("--raw", help="keep the stored numbers: apply no packing and no fill values")
    switch("--unpack", help="also move times to one origin, and give integers NaN for fill values")
    switch("--allow_mixed", help="accept sources whose packing, units, classes or axes differ")
    switch("--keep_order", help="store in source order, and divide --splits by position")
    switch("--zlib", help="compress the arrays")
    for options in registry.all_options():
        options.add_flags(parser)


def _group(
    parser: argparse.ArgumentParser, question: str, note: str | None = None
) -> tuple[Callable[..., argparse.Action], ...]:
    """What adds a flag with one value, with none, and with several."""
    add = parser.add_argument_group(question, note).add_argument
    # A switch is None unless it is given, so that a saved plan can supply it.
    switch = partial(add, action="store_true", default=None)
    return add, switch, partial(add, nargs="+", action="extend", metavar="NAME")


def _axis(text: str) -> int | str:
    return int(text) if text.removeprefix("-").isdecimal() else text


def _fractions(words: list[str]) -> dict[str, float]:
    pairs = [pair.partition("=") for word in words for pair in word.split(",")]
    try:
        return {name: float(share) for name, _, share in pairs}
    except ValueError as error:
        message = f"--splits takes NAME=SHARE, such as train=0.8 test=0.2, not {' '.join(words)}."
        raise UsageError(message) from error


def request(args: argparse.Namespace) -> plan_file.ConversionRequest:
    options = {name: getattr(args, name, None) for name in Choices().as_json()}
    options["splits"] = args.splits and _fractions(args.splits)
    options.update({own.key: own.given_in(args) or None for own in registry.all_options()})
    return plan_file.request(args.sources, args.name, options, args.plan)


def plan_words(args: argparse.Namespace) -> list[str]:
    """For the commands that a question prints: a plan may hold what no flag can say."""
    return [f"--plan={args.plan}"] if args.plan else []
