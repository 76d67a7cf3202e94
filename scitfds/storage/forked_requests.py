"""Requests of a forked process, such as a DataLoader's worker.

obstore's threads do not survive a fork and cannot be started again, so a request would hang.
A small process that runs this module makes them instead, and ends with the one that it serves.
"""

import contextlib
import datetime
import functools
import json
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from typing import cast

from scitfds.storage.object_requests import (
    BadOptions,
    Failure,
    ObjectRequest,
    ObstoreOptions,
    Reply,
    Requester,
)

_RENEWED_BEFORE = datetime.timedelta(minutes=5)
_PROVIDER = "credential_provider"
_ERRORS = {error.__name__: error for error in (Failure, BadOptions, FileNotFoundError)}


class ForkedRequester:
    """A line of JSON goes each way. The content follows the answer's."""

    def __init__(self, url: str, options: ObstoreOptions) -> None:
        self._url, self._options = url, options
        self._credential: Mapping[str, object] = {}
        self._helper, _ = _helper(tuple(os.environ.items()))

    def __call__(self, request: ObjectRequest) -> Reply:
        try:
            place = json.dumps([self._url, self._sendable_options()], default=_encoded)
        except Exception as error:  # a provider's own, or for an option of the wrong type
            raise BadOptions(str(error)) from None
        try:
            # A connection for each request, so that threads and further forks share nothing.
            ours, theirs = _connected()
            with ours, ours.makefile("rb") as answers:
                with theirs:
                    socket.send_fds(self._helper, [b"."], [theirs.fileno()])
                ours.sendall(_line([place, request]))
                length, answer = json.loads(answers.readline())
                content = answers.read(length)
            if len(content) < length:
                raise ValueError("its answer is cut short")
        except (OSError, ValueError) as error:
            raise Failure(f"the helper of this forked process has gone: {error}") from None
        if "error" in answer:
            raise _ERRORS[answer["error"]](answer["text"])
        return Reply(**answer, content=content)

    def _sendable_options(self) -> ObstoreOptions:
        """A user's function for credentials stays here, and its answer goes."""
        if not callable(provider := self._options.get(_PROVIDER)):
            return self._options
        expiry = cast(datetime.datetime | None, self._credential.get("expires_at"))
        now = datetime.datetime.now(datetime.UTC)
        if not self._credential or (expiry and expiry - now < _RENEWED_BEFORE):
            self._credential = provider()
        told = {k: getattr(provider, k) for k in ("config", "prefix") if hasattr(provider, k)}
        return {**self._options, _PROVIDER: [{**self._credential, "expires_at": None}, told]}


def _connected() -> tuple[socket.socket, socket.socket]:
    for end in (ends := socket.socketpair()):
        end.setblocking(True)  # whatever default timeout the program has set
    return ends


def _line(value: object) -> bytes:
    return f"{json.dumps(value)}\n".encode()


def _encoded(option: bytes | datetime.timedelta | os.PathLike[str]) -> object:
    if isinstance(option, datetime.timedelta):
        return {"timedelta": option.total_seconds()}
    return os.fsdecode(option)


def _decoded(found: dict) -> object:
    if "timedelta" in found:
        return datetime.timedelta(seconds=found["timedelta"])
    if found.get(_PROVIDER):
        credential, attributes = found[_PROVIDER]
        found[_PROVIDER] = functools.partial(dict, credential)
        vars(found[_PROVIDER]).update(attributes)
    return found


@functools.cache
def _helper(environment: tuple[tuple[str, str], ...]) -> tuple[socket.socket, object]:
    ours, theirs = _connected()
    with theirs:
        return ours, subprocess.Popen(
            [sys.executable, "-m", __name__],
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            env=dict(environment, PYTHONPATH=os.pathsep.join(map(str, sys.path))),
            start_new_session=True,  # Ctrl-C is for the process that it serves
        )


def _answer(connection: socket.socket, requester_at: Callable[[str], Requester]) -> None:
    with contextlib.suppress(OSError, ValueError), connection, connection.makefile("rb") as file:
        place, (verb, key, span) = json.loads(file.readline())
        try:
            answer = requester_at(place)(ObjectRequest(verb, key, span and tuple(span)))._asdict()
        except (Failure, FileNotFoundError) as error:
            answer = {"error": type(error).__name__, "text": str(error)}
        content = answer.pop("content", b"")
        connection.sendall(_line([len(content), answer]))
        connection.sendall(content)


def _serve() -> None:
    served, lock = socket.socket(fileno=0), threading.Lock()

    @functools.lru_cache(256)
    def known(place: str) -> Requester:
        return Requester(*json.loads(place, object_hook=_decoded))

    def requester_at(place: str) -> Requester:
        with lock:
            return known(place)

    while descriptors := socket.recv_fds(served, 1, 1)[1]:
        connection = socket.socket(fileno=descriptors[0])
        threading.Thread(target=_answer, args=(connection, requester_at)).start()
    os._exit(0)  # nobody waits for what is under way


if __name__ == "__main__":
    _serve()
