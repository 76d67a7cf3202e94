"""TFRecord files that other programs wrote, read without TensorFlow."""

import os
from collections.abc import Sequence

from scitfds.formats.tables import Table
from scitfds.formats.tfrecord.files import compression_of, looks_like_tfrecord
from scitfds.formats.tfrecord.options import RecordOptions

__all__ = ["RecordOptions", "compression_of", "looks_like_tfrecord", "open_records"]


def open_records(
    paths: Sequence[str | os.PathLike[str]], options: RecordOptions | None = None
) -> list[Table]:
    """One table for each file, all with the same fields."""
    from scitfds.formats.tfrecord.table import open_tables

    return list(open_tables([os.fspath(path) for path in paths], options or RecordOptions()))
