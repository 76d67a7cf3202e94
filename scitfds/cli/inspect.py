"""`scitfds inspect`. It loads no TensorFlow."""

import argparse
from collections.abc import Iterable

from scitfds.cli import layout_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    layout_flags.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from scitfds.building.naming import check_name, usable_name
    from scitfds.planning import files, plan_file, report
    from scitfds.planning.asking import lay_out_or_ask
    from scitfds.planning.choices import Mismatch, Question
    from scitfds.planning.source import Source

    def show(lines: Iterable[str]) -> None:
        print(*map(report.printable, lines), sep="\n", flush=True)

    def command(number: int) -> list[str]:
        # Each answer gets a name of its own, so that all can be tried.
        own = f"{name}_{number + 1}" if number else name
        sources = map(files.as_word, request.sources)
        return ["scitfds", "convert", *sources, "--name", own, *layout_flags.plan_words(args)]

    request = layout_flags.request(args)
    found = files.find_sources(request.sources)
    subject = found.paths[0] if len(found.paths) == 1 else found.root
    name = check_name(request.name or usable_name(subject.name))
    source = Source(found)
    show([*report.tree_lines(source), ""])
    try:
        layout = lay_out_or_ask(source, request.choices, command)
    except Question as question:
        if args.save_plan or isinstance(question, Mismatch):
            raise
        show(str(question).splitlines())
        return
    show(report.plan_lines(layout))
    if args.save_plan:
        plan_file.save_plan(args.save_plan, request.sources, name, request.choices, layout)
        show(["", f"Saved the plan as {args.save_plan}. Run it with `scitfds convert --plan`."])
