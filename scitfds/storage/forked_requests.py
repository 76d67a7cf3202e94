"""Requests of a forked process, such as a DataLoader's worker.

obstore's threads do not survive a fork and cannot be started again, so a request would hang.
A small process that runs this module makes them instead, and ends with the one that it serves.
"""

import contextlib
import datetime
import functools
import os
import pickle
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from typing import cast

from scitfds.storage.object_requests import (
    BadOptions,
    Failure,
    Options,
    Reply,
    Request,
    Requester,
)

_RENEWED_BEFORE = datetime.timedelta(minutes=5)


class ForkedRequester:
    def __init__(self, url: str, options: Options) -> None:
        self._url, self._options = url, options
        self._credential: Mapping[str, object] = {}
        self._helper, _ = _helper(tuple(os.environ.items()))

    def __call__(self, request: Request) -> Reply:
        try:
            place = pickle.dumps((self._url, self._sendable_options()))
        except Exception as error:  # a provider's own, or pickle's
            raise BadOptions(str(error)) from None
        try:
            # A connection for each request, so that threads and further forks share nothing.
            ours, theirs = socket.socketpair()
            with ours, ours.makefile("rb") as answers:
                with theirs:
                    socket.send_fds(self._helper, [b"."], [theirs.fileno()])
                ours.sendall(pickle.dumps((place, request)))
                answer = pickle.load(answers)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            raise Failure(f"the helper of this forked process has gone: {error}") from None
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _sendable_options(self) -> Options:
        """A user's function for credentials stays here, and its answer goes."""
        provider = self._options.get("credential_provider")
        if not callable(provider):
            return self._options
        expiry = cast(datetime.datetime | None, self._credential.get("expires_at"))
        now = datetime.datetime.now(datetime.timezone.utc)
        if not self._credential or (expiry and expiry - now < _RENEWED_BEFORE):
            self._credential = provider()
        fixed = functools.partial(dict, self._credential)
        vars(fixed).update(
            {k: getattr(provider, k) for k in ("config", "prefix") if hasattr(provider, k)}
        )
        return {**self._options, "credential_provider": fixed}


@functools.cache
def _helper(environment: tuple[tuple[str, str], ...]) -> tuple[socket.socket, object]:
    ours, theirs = socket.socketpair()
    with theirs:
        return ours, subprocess.Popen(
            [sys.executable, "-m", __name__],
            stdin=theirs,
            stdout=subprocess.DEVNULL,
            env=dict(environment, PYTHONPATH=os.pathsep.join(map(str, sys.path))),
            start_new_session=True,  # Ctrl-C is for the process that it serves
        )


def _answer(connection: socket.socket, requester_at: Callable[[bytes], Requester]) -> None:
    with contextlib.suppress(OSError, EOFError), connection, connection.makefile("rwb") as file:
        place, request = pickle.load(file)
        try:
            reply = requester_at(place)(request)
            answer: object = reply._replace(content=pickle.PickleBuffer(reply.content))  # type: ignore[arg-type]
        except (Failure, FileNotFoundError) as error:
            answer = error
        pickle.dump(answer, file, protocol=5)


def _serve() -> None:
    served, lock = socket.socket(fileno=0), threading.Lock()
    known = functools.lru_cache(256)(lambda place: Requester(*pickle.loads(place)))

    def requester_at(place: bytes) -> Requester:
        with lock:
            return known(place)

    while descriptors := socket.recv_fds(served, 1, 1)[1]:
        connection = socket.socket(fileno=descriptors[0])
        threading.Thread(target=_answer, args=(connection, requester_at)).start()
    os._exit(0)  # nobody waits for what is under way


if __name__ == "__main__":
    _serve()
