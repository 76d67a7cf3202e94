"""What `inspect` offers, opened in place, which is quicker than a build."""

import argparse

import scitfds
from scitfds.cli import conversion_flags
from scitfds.support import nests
from tests.planning.helpers import commands_in


def offered(cli, *words):
    """The keywords of each command, in the order shown."""
    shown, parser = cli("inspect", *words), argparse.ArgumentParser()
    conversion_flags.add_arguments(parser)
    parsed = (parser.parse_args(command[1:]) for command in commands_in(shown.out + shown.err))
    return [conversion_flags.request(args).choices.as_keywords() for args in parsed]


def opened(source, **options):
    """Each feature's values, in the source's order."""
    found = {}
    dataset = scitfds.open(source, **{**options, "keep_order": True})
    for batch in scitfds.batches(dataset, batch_size=16, shuffle=False):
        for name, values in nests.flatten(batch).items():
            found.setdefault(nests.joined(name), []).extend(values)
    return found
