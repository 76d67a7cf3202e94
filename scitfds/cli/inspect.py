"""`scitfds inspect`. It loads no TensorFlow."""

import argparse
from collections.abc import Iterable

from scitfds.building.naming import check_name, usable_name
from scitfds.cli import conversion_flags
from scitfds.planning import plan_file, report
from scitfds.planning.choices import Ambiguity, SchemaMismatch
from scitfds.planning.decide import decide, offered
from scitfds.planning.survey import Survey, find_sources
from scitfds.support.console import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    conversion_flags.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    def show(lines: Iterable[str]) -> None:
        print(*map(printable, lines), sep="\n", flush=True)

    def command(number: int) -> list[str]:
        # Each answer gets a name of its own, so that all can be tried.
        own = f"{name}_{number + 1}" if number else name
        return [*request.command(own), *conversion_flags.plan_words(args)]

    request = conversion_flags.request(args)
    files = find_sources(request.sources, *request.choices.files_apart)
    subject = files.paths[0] if len(files.paths) == 1 else files.root
    name = check_name(request.name or usable_name(subject.name))
    survey = Survey(files, request.choices)
    show([*report.tree_lines(survey), ""])
    try:
        conversion = decide(survey, request.choices, command, offer=True)
    except Ambiguity as ambiguity:
        if args.save_plan or isinstance(ambiguity, SchemaMismatch):
            raise
        show(str(ambiguity).splitlines())
        return
    show(report.plan_lines(conversion))
    if args.save_plan:
        plan_file.save_plan(args.save_plan, request, name, conversion)
        show(["", f"Saved the plan as {args.save_plan}. Run it with `scitfds convert --plan`."])
    else:
        commands = offered(survey, request.choices, conversion, command)
        show(["", "To build it, run one of these:" if commands[2:] else "To build it:", *commands])
