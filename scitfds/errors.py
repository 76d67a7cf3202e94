"""The one family of exceptions that a user's mistake or a damaged file raises."""

import contextlib
import errno
import os
from collections.abc import Iterator

_OF_WRITING = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EPIPE)


class ScitfdsError(Exception):
    """Base of every error scitfds raises on purpose. The message says what to do."""


class UsageError(ScitfdsError, ValueError):
    """An argument or option that cannot work."""


class FileError(ScitfdsError):
    """A problem with one file or folder."""

    def __init__(self, path: "str | os.PathLike[str]", cause: str, remedy: str) -> None:
        super().__init__(os.fspath(path), cause, remedy)

    def __str__(self) -> str:
        path, cause, remedy = self.args
        return f"{path}: {cause.rstrip('.')}. {remedy}"


class SourceError(FileError):
    """A source that cannot become a dataset as it is."""


class DatasetError(FileError):
    """A built dataset that is missing, stale or damaged."""


class ScitfdsWarning(UserWarning):
    """Something that does not stop the work, but that the user should know."""


@contextlib.contextmanager
def reading(source: "str | os.PathLike[str]") -> Iterator[None]:
    """Goes around work that reads `source`, and names it in the system's errors, which may not."""
    try:
        yield
    except OSError as error:
        if error.errno in _OF_WRITING:
            raise
        named = isinstance(error.filename, str | os.PathLike)
        cause = f"it cannot be read ({error.strerror or error})"
        remedy = "Check the file and the disk that it is on, then run the same command again."
        raise SourceError(error.filename if named else source, cause, remedy) from error
