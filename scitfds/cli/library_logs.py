"""Keeps what libraries log out of a command's output, unless the command crashes."""

import contextlib
import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator

# The log comes as descriptor 1. Another process shows it, since an abort runs no more Python.
_SHOW_UNLESS_TOLD = "read -r _ || cat <&1 >&2"


@contextlib.contextmanager
def library_logs_held_back() -> Iterator[None]:
    """Sends descriptor 2 to a file, and leaves `sys.stderr` where it was.

    TensorFlow logs from C++ before any setting applies, on whichever thread imports it.
    """
    logging.getLogger("absl").setLevel(logging.ERROR)
    if sys.stderr is None or os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "0":  # asks for it all
        yield
        return
    sys.stderr.flush()
    stderr, encoding = os.dup(2), sys.stderr.encoding
    if sys.stderr is sys.__stderr__:  # for good, since log handlers keep the stream that they find
        sys.stderr = os.fdopen(os.dup(2), "w", 1, encoding, "backslashreplace")
    with tempfile.NamedTemporaryFile() as log, open(log.name, "rb") as from_the_start:
        watcher = subprocess.Popen(
            _SHOW_UNLESS_TOLD,
            shell=True,
            stdin=subprocess.PIPE,
            stdout=from_the_start,
            start_new_session=True,  # Ctrl-C is for the command
        )
        os.dup2(log.fileno(), 2)
    word = b""
    try:
        yield
        word = b"\n"
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
        watcher.communicate(word)
