"""The one family of exceptions that a user's mistake or a damaged file raises."""

import os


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
