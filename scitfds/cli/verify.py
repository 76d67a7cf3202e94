"""`scitfds verify`."""

import argparse
from pathlib import Path

import scitfds
from scitfds.cli import common
from scitfds.errors import DatasetError, UsageError
from scitfds.storage.manifest import REBUILD, Manifest, read_manifest
from scitfds.tf import registry


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("name", metavar="NAME", help="NAME[/CONFIG][:VERSION], or the dataset's own folder")
    common.add_data_dir(parser)
    add("--manual_dir", metavar="SRC", help="also compare every value with the sources here")
    add("--builder", metavar="DIR", help="with --manual_dir: the folder of your own builder")


def run(args: argparse.Namespace) -> None:
    if args.manual_dir:
        common.import_tensorflow_quietly()
    from scitfds.building.verify import shard_problems, value_problems
    from scitfds.tf.stored import open_stored

    name = registry.NAME_BY_FOLDER.get(args.name, args.name)
    stored = open_stored(name, args.data_dir)
    folder = Path(stored.folder)
    if stored.is_remote:
        raise UsageError(f"{stored.folder} is remote. Verify a local or mounted copy.")
    manifest = read_manifest(folder)
    if manifest is None:
        raise DatasetError(folder, "it has no manifest to check against", "Build it with scitfds.")
    problems = shard_problems(folder, manifest)
    if stored.manifest is None:
        problems.append(f"{folder / 'dataset_info.json'}: altered (it lists other shards)")
    if args.manual_dir and not problems:
        source = Path(args.manual_dir).expanduser().absolute()
        builder = _builder(args, stored.info.config_name or None, manifest, source)
        problems = list(value_problems(builder, manifest, folder, source))
    for problem in problems:
        print(problem)
    if problems:
        raise DatasetError(folder, f"verification found {len(problems)} problem(s)", REBUILD)
    stored.warn_if_stale()
    shards = sum(len(split.shards) for split in manifest.splits.values())
    values = ", and every value matches the sources" if args.manual_dir else ""
    print(f"OK: all {shards} shards of {stored.info.full_name} match the manifest{values}.")


def _builder(
    args: argparse.Namespace, config: str | None, manifest: Manifest, source: Path
) -> "scitfds.PartsBuilder":
    """The builder as it was. Code is never imported on a manifest's say-so."""
    if manifest.options.get("converted"):
        from scitfds.building.converted import builder_from_manifest

        root = source if source.is_dir() else source.parent
        return builder_from_manifest(manifest, args.data_dir, root)
    if not args.builder and manifest.name not in registry.FOLDER_BY_NAME:
        raise UsageError(f"'{manifest.name}' has a builder of its own. Name it with --builder.")
    cls = registry.find_builder(args.builder or manifest.name)
    if config and config not in cls.builder_configs:
        config = cls.builder_config_cls(name=config, **manifest.options)
    return cls(data_dir=args.data_dir, config=config)
