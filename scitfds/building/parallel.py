"""The jobs of the default build flow, named so that a build can resume."""

import hashlib
import itertools
import pickle
import types
from collections.abc import Container, Iterator, Mapping, Sequence

import tensorflow_datasets as tfds

from scitfds.building import disk
from scitfds.building.buildable import Buildable, is_ordered
from scitfds.building.code import code_digest
from scitfds.building.spill import SpillJob
from scitfds.building.workspace import Workspace
from scitfds.errors import UsageError
from scitfds.formats.parts import Part, Sources
from scitfds.storage.manifest import SourceFile
from scitfds.tf.leaves import least_record_bytes

# A job's own files would cost more than the reading of such a source, so several share them.
_TINY_FILE_BYTES = 256 << 10
_MOST_BUNDLED, _LEAST_BUNDLES = 64, 32
_BRIEF_BYTES = 32 << 10


def plan_jobs(
    builder: Buildable,
    splits: Mapping[str, Sequence[Part]],
    spilled: Container[str],
    sources: Sources,
    stats: Sequence[SourceFile],
    config: tfds.download.DownloadConfig,
    work: Workspace,
) -> dict[str, list[SpillJob]]:
    """Names each job by a digest of all that decides its output, and drops stale work."""
    ordered = is_ordered(builder, config)
    limit = config.max_examples_per_split
    by_path = dict(zip(map(str, sources.files), stats, strict=True))
    own = {str(part.path) for parts in splits.values() for part in parts}
    # Replacing one file redoes only its parts, unless a part may read more than its own file.
    independent = builder.PARTS_READ_ONE_FILE
    common = _digest(
        code_digest(type(builder)),
        builder._options(),
        builder.info.features.to_proto().SerializeToString(deterministic=True),
        builder._shared_identity(stats),
        [stat for path, stat in by_path.items() if not (independent and path in own)],
        ordered,
        limit,
    )

    is_large = disk.crowds_the_cache(sum(stat.size for stat in stats))
    record_bytes = least_record_bytes(builder.info.features)

    def job(split: str, parts: Sequence[Part]) -> SpillJob:
        files = [by_path.get(str(part.path), stats) for part in parts]
        data = work.spill / f"{_digest(common, split, parts, files)}.data"
        once = is_large and split == [*splits][-1]  # splits may share rows
        index = data.with_suffix(".index")
        return SpillJob(parts, split, ordered, limit, data, index, once, is_brief(parts))

    def is_brief(parts: Sequence[Part]) -> bool:
        if not (parts[1:] and all(map(is_tiny, parts))):
            return False
        read = sum(by_path[str(part.path)].size for part in parts)
        written = record_bytes * sum(part.expected_examples or 0 for part in parts)
        return max(read, written) <= _BRIEF_BYTES * len(parts)

    def is_tiny(part: Part) -> bool:
        stat = by_path.get(str(part.path))
        return bool(stat and stat.size <= _TINY_FILE_BYTES and part.expected_examples is not None)

    def bundles(split: str, parts: Sequence[Part]) -> Iterator[Sequence[Part]]:
        if limit is not None:
            yield parts
            return
        most = min(_MOST_BUNDLED, len(parts) // _LEAST_BUNDLES) if split in spilled else 0
        for are_tiny, run in itertools.groupby(parts, is_tiny):
            while some := [*itertools.islice(run, most if are_tiny and most else 1)]:
                yield some

    jobs = {name: [job(name, some) for some in bundles(name, splits[name])] for name in splits}
    stems = [job.data_path.stem for some in jobs.values() for job in some]
    sharding = config.get_shard_config(), config.ignore_duplicates, builder.info.file_format.value
    work.keep_only(set(stems), _digest(stems, repr(sharding)))
    return jobs


class _Pickler(pickle.Pickler):
    def persistent_id(self, value: object) -> list[str] | None:
        # A set's order differs between processes, and `fast` fails from the 50th frozenset on.
        return sorted(map(_digest, value)) if isinstance(value, set | frozenset) else None


def _digest(*values: object) -> str:
    digest = hashlib.sha256()
    pickler = _Pickler(types.SimpleNamespace(write=digest.update), protocol=4)
    pickler.fast = True  # no memo, so equal values give equal bytes
    try:
        pickler.dump(values)
    except (pickle.PicklingError, TypeError, AttributeError, ValueError) as error:
        raise UsageError(f"Parts must be picklable ({error}). Keep them to plain data.") from error
    return digest.hexdigest()[:32]
