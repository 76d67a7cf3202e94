"""Refuses a tiny source that declares a vast size, without the wait for TensorFlow."""

import itertools

from scitfds.errors import ScitfdsError
from scitfds.formats.contents import HollowError
from scitfds.planning.choices import Choices
from scitfds.planning.propose import propose
from scitfds.planning.survey import SourceFiles, Survey
from scitfds.storage.manifest import size_and_mtime

# The build reads the headers again, which for this little takes no time.
_TINY_BYTES = 1 << 20


def refuse_if_hollow(files: SourceFiles, choices: Choices) -> None:
    sizes = itertools.accumulate(size_and_mtime(path)[0] for path in files.paths)
    if all(size <= _TINY_BYTES for size in sizes):
        try:
            propose(Survey(files, choices), choices)
        except HollowError:
            raise
        except ScitfdsError:
            pass  # the build words it, with a command for each way on
