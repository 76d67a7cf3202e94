"""`scitfds.load_records`."""

from collections.abc import Mapping

import tensorflow as tf

from scitfds.errors import UsageError
from scitfds.formats.tfrecord import RecordOptions, compression_of
from scitfds.formats.tfrecord.keys import KeyCensus, count_keys
from scitfds.formats.tfrecord.layouts import schema_of
from scitfds.loading.options import keywords_of
from scitfds.loading.splits.foreign import NEEDS_A_DATASET, ForeignSplit
from scitfds.loading.splits.foreign_records import Spans, count_records, open_source
from scitfds.loading.workers import check_own_share
from scitfds.support.arguments import switch
from scitfds.tf import graph, indexed
from scitfds.tf.foreign_files import Pattern, SplitFiles, record_files, resolve
from scitfds.tf.foreign_shaping import ForeignShaper, Spec, parse_spec, plain_features
from scitfds.tf.options import TfOptions

__all__ = ["compression_of", "load_records", "record_files"]


def load_records(
    pattern: Pattern,
    split: str = "train",
    *,
    batch_size: int,
    layout: str | None = None,
    spec: Mapping[str, Spec] | None = None,
    label_offset: int | None = None,
    test_fraction: float | None = None,
    scan_all: bool = False,
    **options: object,
) -> tf.data.Dataset:
    """Returns a `tf.data.Dataset` of batches from TFRecord files of `tf.train.Example`s, in place.

    Compression is detected from the content, and the features from a sample of the records.

    Args:
        pattern: A file, folder or glob, or a list of those. `{split}` stands for a split's name.
        split: A split or a TFDS slice, such as "train[:80%]". Without `{split}` in the pattern,
            all records are "train", unless there is a `test_fraction`.
        layout: "cosmoflow", "imagenet" or "pointnet", for the records of those converters.
        spec: For a key: its type, as "uint8[28,28]", `(dtype, shape)`, a `tf.TensorSpec` or a
            `tf.io.FixedLenFeature`; or a function that parses one example's stored value.
        label_offset: The stored label of the first class in the imagenet layout. Default: 1.
        test_fraction: This share of the records, the last ones, are the split "test".
        scan_all: Read every record first, instead of trusting a sample.
        **options: Any other option of `scitfds.load`, but `data_dir`.
    """
    if unknown := options.keys() - keywords_of(TfOptions):
        raise UsageError(
            f"load_records has no option '{min(unknown)}'. See help(scitfds.load_records)."
        )
    settings = TfOptions(batch_size=batch_size, **options)  # type: ignore[arg-type]
    check_own_share(settings, is_copy=False)
    if settings.origin or settings.balance or settings.bucket or settings.patches:
        raise UsageError(NEEDS_A_DATASET)
    scan_all = switch("scan_all", scan_all)
    record_options = RecordOptions(layout, {}, label_offset, scan_all)
    wanted, parsers = parse_spec({} if spec is None else spec)
    chosen = resolve(pattern, split, test_fraction)
    found = count_keys(chosen.paths, whole=scan_all)
    schema = schema_of(found, record_options, wanted)
    shaper = ForeignShaper(schema, parsers, spec or {}, settings)

    is_remote = any("://" in path for path in chosen.paths)
    in_graph = settings.engine == "graph" or is_remote
    in_graph = in_graph or (settings.engine == "auto" and graph.is_needed())
    source = None if in_graph else open_source(chosen.paths, found, settings.memory_budget // 2)
    if source is not None:
        records = Spans(source, chosen.spans(source.counts))
        return indexed.pipeline(ForeignSplit(records, plain_features(schema)), shaper, settings)
    if settings.engine == "indexed" or settings.windows or settings.block_size > 1:
        raise UsageError(
            "engine='indexed', windows and block_size need random access: local files that are "
            "uncompressed, hold one record each, or inflate to under half of memory_budget."
        )
    return graph.pipeline(_file_ranges(chosen, found), found.record_bytes, shaper, settings)


def _file_ranges(chosen: SplitFiles, found: KeyCensus) -> list[graph.FileRange]:
    paths = chosen.paths
    # TensorFlow must be told each file's compression, so the sample has to agree on one.
    alone = found.stands_for_all and len(found.compressions) == 1
    counted = [(min(found.compressions), 1)] * len(paths) if alone else count_records(paths)
    files = [
        graph.FileRange(path, 0, count, compression, alone)
        for path, (compression, count) in zip(paths, counted, strict=True)
    ]
    spans = chosen.spans([file.take for file in files])
    return [piece for span in spans for piece in graph.cut(files, *span)]
