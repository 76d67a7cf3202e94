"""`scitfds verify`."""

import argparse
from pathlib import Path
from typing import cast

import scitfds
from scitfds.cli import common
from scitfds.errors import DatasetError, SourceError, UsageError
from scitfds.formats.zarr.documents import is_store
from scitfds.planning.choices import Ambiguity
from scitfds.storage.dataset import folder_of
from scitfds.storage.locating import is_url
from scitfds.storage.manifest import REBUILD, Manifest, read_manifest
from scitfds.storage.privacy import ELSEWHERE
from scitfds.storage.remote import Location
from scitfds.tf import registry

_UNCHECKED = (
    "Not checked: dataset_info.json, features.json, metadata.json and the files of class names. "
    "The release that built this dataset kept no checksums of them."
)
_COMPARED = "The types, shapes, units and class names in them do match the sources."
_HOW_TO_COMPARE = "With --manual_dir, types, shapes, units and class names are compared too."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_stored_dataset(parser)
    add = parser.add_argument
    add("--manual_dir", metavar="SRC", help="also compare every value with the sources here")
    add("--builder", metavar="DIR", help="with --manual_dir: the folder of your own builder")


def run(args: argparse.Namespace) -> None:
    from scitfds.building.verify import file_problems, source_problems
    from scitfds.tf.stored import Stored

    name = registry.NAME_BY_FOLDER.get(args.name, args.name)
    folder = folder_of(name, args.data_dir, common.storage_options(args))
    manifest = read_manifest(folder)
    if manifest is None:
        raise DatasetError(folder, "it has no manifest to check against", "Build it with scitfds.")
    _refuse(folder, file_problems(folder, manifest))
    stored = Stored(folder)
    if args.manual_dir:
        source = Path(args.manual_dir).expanduser().absolute()
        builder = _builder(args, stored.info.config_name or None, manifest, source)
        try:
            _refuse(folder, list(source_problems(builder, manifest, folder, stored.info, source)))
        except Ambiguity as error:
            cause = "its shards are whole, but its values cannot be compared: the sources no "
            cause += f"longer have one clear reading ({error.args[1]})"
            raise DatasetError(
                folder, cause, "See `scitfds inspect`, and convert again."
            ) from error
    stored.warn_if_stale()
    shards = sum(len(split.shards) for split in manifest.splits.values())
    count = len(manifest.files) + len(manifest.static)
    others = f" and {count} other files" if count else ""
    values = ", and every value matches the sources" if args.manual_dir else ""
    print(f"OK: all {shards} shards{others} of {stored.info.full_name} match the manifest{values}.")
    if not manifest.files:
        print(_UNCHECKED, _COMPARED if args.manual_dir else _HOW_TO_COMPARE)


def _refuse(folder: Location, problems: list[str]) -> None:
    if problems:
        print(*problems, sep="\n")
        raise DatasetError(folder, f"verification found {len(problems)} problem(s)", REBUILD)


def _builder(
    args: argparse.Namespace, config: str | None, manifest: Manifest, source: Path
) -> "scitfds.PartsBuilder":
    """The builder as it was. Code is never imported on a manifest's say-so."""
    data_dir = None if is_url(args.data_dir or "") else args.data_dir
    if manifest.options.get("converted"):
        from scitfds.building.converted import builder_from_manifest

        needed = {file.path for file in manifest.sources} - {*manifest.linked}
        needed |= {*cast(list[str], manifest.options.get("static_files", []))}
        for name in sorted({*needed, str(manifest.options.get("table"))}):
            if name.startswith(ELSEWHERE) and not (source / name).exists():
                cause = "this source lay apart from the others, and the dataset does not say where"
                raise SourceError(source / name, cause, "Put a link to it under this name.")
        # A store is a source like a file, unless the sources are groups within it.
        is_root = not is_store(source) or (source / manifest.sources[0].path).exists()
        root = source if source.is_dir() and is_root else source.parent
        return builder_from_manifest(manifest, data_dir, root)
    if not args.builder and manifest.name not in registry.FOLDER_BY_NAME:
        raise UsageError(f"'{manifest.name}' has a builder of its own. Name it with --builder.")
    common.import_tensorflow_without_gpus()  # a builder may use it, but a conversion never does
    cls = registry.find_builder(args.builder or manifest.name)
    if config and config not in cls.builder_configs:
        config = cls.builder_config_cls(name=config, **manifest.options)
    return cls(data_dir=data_dir, config=config)
