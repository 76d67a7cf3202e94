"""The flags that `inspect` and `convert` share: the sources, and what one example is."""

import argparse
import glob
import os
import re

from scitfds.errors import UsageError
from scitfds.formats import registry
from scitfds.planning import plan_file
from scitfds.planning.choices import Choices
from scitfds.planning.option_kinds import Question, flags_of

_NOTES = {Question.EXAMPLE: "Names may hold * and ?. A leading / starts at the file's root."}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", nargs="*", metavar="SOURCE", help="files, folders or globs")
    add("--name", help="what tfds.load will know the dataset by")
    add("--plan", metavar="FILE", help="take what is not given here from a saved plan")
    add("--save_plan", metavar="FILE", help="save the plan as JSON, to edit and run again")

    groups = {q: parser.add_argument_group(q.value, _NOTES.get(q)) for q in Question}
    for name, flag in flags_of(Choices).items():
        groups[flag.question].add_argument(f"--{name}", **flag.arguments)  # type: ignore[arg-type]
    for options in registry.all_options():
        options.add_flags(parser)


def _fractions(words: list[str]) -> dict[str, float]:
    pairs = [pair.partition("=") for word in words for pair in word.split(",")]
    try:
        return {name: float(share) for name, _, share in pairs}
    except ValueError as error:
        message = f"--splits takes NAME=SHARE, such as train=0.8 test=0.2, not {' '.join(words)}."
        raise UsageError(message) from error


def _is_source(flag: str, word: str) -> bool:
    if flag in ("tile", "overlap") and re.fullmatch(r"(\w+=)?[0-9][0-9xX, ]*", word):
        return False
    return os.path.lexists(path := os.path.expanduser(word)) or bool(glob.glob(path))


def _reclaim_sources(args: argparse.Namespace) -> None:
    """A flag of several words takes the sources after it too, as in `--tile 64 64 scene.nc`."""
    lists = [(name, getattr(args, name), 1) for name in flags_of(Choices) if name != "ragged"]
    lists += [("ragged", words, 2) for words in args.ragged or ()]
    tails = []
    for name, words, least in (one for one in lists if isinstance(one[1], list)):
        least = max(least, len(words) - 1) if name == "static" else least  # which takes files
        start = len(words)
        while start > least and _is_source(name, words[start - 1]):
            start -= 1
        tails += [(words, start)] if start < len(words) else []
    if len(tails) == 1:
        ((words, start),) = tails
        args.sources, words[start:] = words[start:], []


def request(args: argparse.Namespace) -> plan_file.ConversionRequest:
    if not (args.sources or args.plan):
        _reclaim_sources(args)
    options = {name: getattr(args, name) for name in flags_of(Choices)}
    options["splits"] = args.splits and _fractions(args.splits)
    options.update({own.key: own.given_in(args) or None for own in registry.all_options()})
    return plan_file.request(args.sources, args.name, options, args.plan)


def plan_words(args: argparse.Namespace) -> list[str]:
    """For the commands that a question prints: a plan may hold what no flag can say."""
    return [f"--plan={args.plan}"] if args.plan else []
