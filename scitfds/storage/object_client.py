"""The files in a bucket or on a web server. The errors of requests lose their secrets here."""

from __future__ import annotations

import contextlib
import copy
import gzip
import io
import os
import posixpath
import re
import sys
import threading
import uuid
import zlib
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from typing import NamedTuple, cast
from urllib.parse import quote, urlsplit

from scitfds.errors import DatasetError, UsageError
from scitfds.storage.forked_requests import ForkedRequester
from scitfds.storage.object_requests import (
    BadOptions,
    Failure,
    ObjectRequest,
    Reply,
    Requester,
    nested,
)
from scitfds.support.threads import Fetchers

_BUCKETS = ("s3", "gs", "az")
SCHEMES = ("http", "https", *_BUCKETS)
# Servers compress these, and then they have no ranges and no size. They are fetched whole.
_TEXTS = (".json", ".txt")
_MAX_TEXT_BYTES = 1 << 30
_REPLACED = "the dataset was replaced while it was being read", "Load it again."
_CUT = "the server's reply was cut short", "Check the connection, and try again."
_NO_ACCESS = (
    "Check the credentials, in the environment or in storage_options, and their rights. "
    "Some servers also answer so for a name that they do not have."
)
# The first that obstore's account of an error holds gives its cause and remedy.
_FAULTS = {
    "RangeNotSupported|NotPartial": (
        "the server ignores Range requests",
        "Serve the folder with one that honours them, such as nginx, or download it.",
    ),
    "MissingContentLength": (
        "the server does not say how long its reply is",
        "Have it served uncompressed.",
    ),
    "kind: Timeout|TimedOut|timed out": (
        "the request timed out",
        "Check the server, or raise the timeout in storage_options' client_options.",
    ),
    "kind: Interrupted|kind: Body": _CUT,
    "BadScheme|builder error": (
        "the endpoint is not an https:// address",
        "For a plain http:// one, set allow_http in storage_options' client_options.",
    ),
    "ertificate": ("the server's certificate is not trusted", "Check it, or set SSL_CERT_FILE."),
    "kind: Connect": ("no connection could be made", "Check the address and the network."),
}


class RemoteError(DatasetError):
    """A request that failed, for another reason than that the file is not there."""


class Forbidden(RemoteError):
    """Some servers say so of every file that they do not have."""


class Stat(NamedTuple):
    st_size: int
    version: str  # empty if the server gives none


def public(url: str) -> str:
    """Without a user, a password or a signed query. In a bucket, `?` and `#` are part of a key."""
    place, prefix = _divided(url)
    return f"{re.sub(r'(?<=://)[^/]*@|[?#].*', '', place).rstrip('/')}/{prefix}".rstrip("/")


def _divided(url: str) -> tuple[str, str]:
    """What is read as a URL, and the prefix of keys below it."""
    scheme, _, rest = url.partition("://")
    bucket, _, prefix = rest.partition("/")
    return (f"{scheme}://{bucket}", prefix.strip("/")) if scheme in _BUCKETS else (url, "")


class _Process:
    """How this process makes requests."""

    def __init__(self) -> None:
        self.lock, self.is_forked = threading.Lock(), False
        os.register_at_fork(after_in_child=self._forked)

    def _forked(self) -> None:
        self.lock, self.is_forked = threading.Lock(), "obstore" in sys.modules


_process = _Process()


class Client:
    """The files below one URL. Each must stay as it was when it was first seen."""

    def __init__(self, url: str, options: Mapping[str, object] | None) -> None:
        if not isinstance(options, Mapping | None):
            raise UsageError("storage_options must be a dict of obstore's options.")
        self._url, self._options, self.public = url, dict(options or {}), public(url)
        self._place, self._prefix = _divided(url)
        self.can_list, self._has_head = not url.startswith("http"), True
        self._requesters: dict[int, Callable[[ObjectRequest], Reply]] = {}  # by process
        self._seen: dict[str, Stat] = {}
        self._early: dict[tuple[int, str], Future[memoryview]] = {}
        self._fetchers = Fetchers(8)

    def __reduce__(self) -> tuple[type[Client], tuple[object, ...]]:
        return Client, (self._url, self._options)

    def stat(self, key: str) -> Stat:
        if key.endswith(_TEXTS):
            self.ask_early(key)
            self.whole(key)
        elif key not in self._seen:
            self._seen.setdefault(key, self._stat_anew(key))
        return self._seen[key]

    def _stat_anew(self, key: str) -> Stat:
        if self._has_head:
            with contextlib.suppress(RemoteError, FileNotFoundError):  # obstore's word for a 405
                return Stat(*self._ask(ObjectRequest("head", key))[:2])
        reply = self._ask(ObjectRequest("get", key, (0, 1)))
        self._has_head = False
        return Stat(reply.size, reply.version)

    def ask_early(self, key: str) -> None:
        """For a small file that may be needed, so that several share one round trip."""
        if (os.getpid(), key) not in self._early:
            self._early[os.getpid(), key] = self._fetchers.submit(self.get, key)

    def whole(self, key: str) -> memoryview:
        early = self._early.get((os.getpid(), key))
        # The kept error would gain the callers' frames, and with them a loader and all it holds.
        if early and (error := early.exception()):
            raise copy.copy(error)
        return early.result() if early else self.get(key)

    def get(self, key: str, span: tuple[int, int] | None = None) -> memoryview:
        if span and key.endswith(_TEXTS):
            self.ask_early(key)
            return self.whole(key)[slice(*span)]
        reply, url = self._ask(ObjectRequest("get", key, span)), f"{self.public}/{key}"
        content, size = reply.content, reply.size
        if reply.is_gzipped and span:
            raise RemoteError(url, "it is served gzipped", "Have it served as it is stored.")
        if reply.is_gzipped:
            size = len(content := _inflated(content, url))
        if self._seen.setdefault(key, stat := Stat(size, reply.version)) != stat:
            raise RemoteError(url, *_REPLACED)
        if span and len(content) < min(span[1], size) - span[0]:
            raise RemoteError(url, *_CUT)
        return memoryview(content)

    def folders(self, key: str) -> Sequence[str]:
        return self._ask(ObjectRequest("list", key)).folders

    def forbids_the_absent(self, key: str) -> bool:
        """Whether a name beside `key` that no file has is forbidden, though reading still works."""
        try:
            self.get(posixpath.join(posixpath.dirname(key), uuid.uuid4().hex))
        except Forbidden:
            wait(early for (pid, _), early in [*self._early.items()] if pid == os.getpid())
            readable = [known for known in list(self._seen) if known.endswith(_TEXTS)]
            return any(map(self.get, readable))
        except FileNotFoundError:
            pass
        return False

    def _ask(self, request: ObjectRequest) -> Reply:
        if (pid := os.getpid()) not in self._requesters:
            with _process.lock:
                kind = ForkedRequester if _process.is_forked else Requester
                self._requesters.setdefault(pid, kind(self._place, self._options))
        url, key = f"{self.public}/{request.key}", f"{self._prefix}/{request.key}".strip("/")
        try:
            try:
                return self._requesters[pid](request._replace(key=key))
            except Failure as failure:
                if self.can_list or request.verb != "get" or not failure.is_over_compression:
                    raise
                reply = self._get_compressed(request)
                if request.span:  # asked again only for the status of an error page
                    raise
                return reply
        except FileNotFoundError:
            raise FileNotFoundError(2, "404 Not Found", url) from None
        except BadOptions as error:
            raise UsageError(
                f"Cannot open {self.public} ({self._gist(error)}). Check it and storage_options."
            ) from None
        except Failure as error:
            raise self._refusal(url, error) from None

    def _get_compressed(self, wanted: ObjectRequest) -> Reply:
        """From a web server that compresses as it sends."""
        import http.client
        import ssl
        import urllib.error
        import urllib.request

        given = nested(self._options, "client_options")
        url = f"{self.public}/{quote(wanted.key)}?{urlsplit(self._url).query}".removesuffix("?")
        request, tls = urllib.request.Request(url), ssl.create_default_context()
        for header in nested(given, "default_headers").items():
            request.add_unredirected_header(*cast(tuple[str, str], header))
        if authority := given.get("root_certificate"):
            tls.load_verify_locations(cadata=os.fsdecode(cast(bytes, authority)))
        try:
            with urllib.request.urlopen(request, timeout=30, context=tls) as reply:
                content, encoding = (
                    reply.read(0 if wanted.span else None),
                    reply.headers.get("Content-Encoding", ""),
                )
        except urllib.error.HTTPError as error:
            failure = Failure(f"status code: {error.code} {error.reason}")
            raise (FileNotFoundError if error.code == 404 else failure) from None
        except (OSError, http.client.HTTPException) as error:
            raise Failure(str(error)) from None
        return Reply(len(content), "", content, "gzip" in encoding.lower())

    def _refusal(self, url: str, error: Exception) -> RemoteError:
        # A reply's body may repeat the keys and the signature, so only its code is shown.
        if status := re.search(r"status code: (\d{3})([A-Za-z ]*)", str(error)):
            codes = "".join(f" ({code})" for code in re.findall(r"<Code>(\w+)<", str(error))[:1])
            cause = f"the server answers {status[1]}{status[2]}{codes}"
            if status[1] in ("401", "403"):
                return Forbidden(url, cause, _NO_ACCESS)
            is_replaced = status[1] in ("412", "416")
            return RemoteError(url, *(_REPLACED if is_replaced else (cause, "Try again later.")))
        known = (fault for sign, fault in _FAULTS.items() if re.search(sign, str(error)))
        other = f"the request failed ({self._gist(error)})", "Check the address and the server."
        return RemoteError(url, *next(known, other))

    def _gist(self, error: Exception) -> str:
        line = re.sub(r"\w+://\S+", lambda url: public(url[0]), str(error).partition("\n")[0])
        for secret in (
            urlsplit(self._url).query,
            *re.findall(r"'([^']{8,})'[,}]", str(self._options)),
        ):
            line = line.replace(secret, "...") if secret else line
        return line[:200]


def _inflated(content: memoryview | bytes, url: str) -> bytes:
    try:
        with gzip.open(io.BytesIO(content)) as file:
            inflated = file.read(_MAX_TEXT_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise RemoteError(url, "its gzipped reply is damaged", "Check the server.") from None
    if len(inflated) > _MAX_TEXT_BYTES:
        raise RemoteError(url, "it inflates to over 1 GiB", "Have it served uncompressed.")
    return inflated
