"""`scitfds convert`."""

import argparse

from scitfds.cli import common, layout_flags

_PASSED_ON = ("workers", "scheduler", "num_shards", "max_shard_size_mb", "max_examples_per_split")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    layout_flags.add_arguments(parser)
    common.add_build_flags(parser)


def run(args: argparse.Namespace) -> None:
    from scitfds.building.naming import check_name
    from scitfds.planning import files, plan_file

    # Slips of the keyboard are reported before the wait for TensorFlow.
    request = layout_flags.request(args)
    found = files.find_sources(request.sources)
    name = check_name(request.name)
    common.import_tensorflow_quietly()
    from scitfds.building.converted import Converted, command_for

    given = {flag: getattr(args, flag) for flag in (*_PASSED_ON, "file_format", "save_plan")}
    words = [f"--{flag}={value}" for flag, value in given.items() if value]
    command = [*command_for(request, args.data_dir), *layout_flags.plan_words(args), *words]
    builder = Converted(name, found, request.choices, command, args.data_dir)
    if args.save_plan:
        plan_file.save_plan(args.save_plan, request.sources, name, request.choices, builder.layout)
    builder.download_and_prepare(**common.build_arguments(args))
    print(common.load_line(builder, args.data_dir))
