"""The limit on the size of a stored example."""

from collections.abc import Iterable

from scitfds.errors import SourceError
from scitfds.formats.tables import Table
from scitfds.planning.read.tables import largest_example
from scitfds.storage.tfrecord.framing import MAX_RECORD_BYTES
from scitfds.support.console import format_bytes


def check_example_size(tables: Iterable[Table]) -> None:
    for table in tables:
        if (nbytes := largest_example(table)) >= MAX_RECORD_BYTES:
            size = format_bytes(nbytes)
            cause = f"one example would take {size}, over the 2 GiB limit of a record"
            remedy = "Make smaller examples with --per row, --axis or --window."
            raise SourceError(table.path, cause, remedy)
