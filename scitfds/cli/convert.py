"""`scitfds convert`."""

import argparse

from scitfds.building.naming import check_name
from scitfds.cli import common, conversion_flags
from scitfds.planning import plan_file
from scitfds.planning.screening import refuse_if_hollow
from scitfds.planning.survey import find_sources

_PASSED_ON = ("workers", "scheduler", "num_shards", "max_shard_size_mb", "max_examples_per_split")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    conversion_flags.add_arguments(parser)
    common.add_build_flags(parser)


def run(args: argparse.Namespace) -> None:
    # Slips of the keyboard are reported before the wait for TFDS.
    request = conversion_flags.request(args)
    files = find_sources(request.sources, *request.choices.files_apart)
    name = check_name(request.name)
    refuse_if_hollow(files, request.choices)
    from scitfds.building.converted import Converted

    given = {flag: getattr(args, flag) for flag in (*_PASSED_ON, "file_format", "save_plan")}
    words = [f"--{flag}={value}" for flag, value in given.items() if value]
    command = [*request.command(name, args.data_dir), *conversion_flags.plan_words(args), *words]
    builder = Converted(name, files, request.choices, command, args.data_dir)
    if args.save_plan:
        plan_file.save_plan(args.save_plan, request, name, builder.conversion)
    if args.plain:
        common.import_tensorflow_without_gpus()
    with common.tensorflow_on_demand():
        common.prepare(builder, args)
