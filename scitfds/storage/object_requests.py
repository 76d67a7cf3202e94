"""Single requests through `obstore`, in this process. Errors may still hold secrets here."""

from __future__ import annotations

import ctypes
import os
import re
import threading
import weakref
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias, cast

if TYPE_CHECKING:
    from obstore.store import ObjectStore

ObstoreOptions: TypeAlias = Mapping[str, object]
_RETRIES = 10  # obstore's default


class ObjectRequest(NamedTuple):
    verb: Literal["head", "get", "list"]
    key: str
    span: tuple[int, int] | None = None


class Reply(NamedTuple):
    size: int = 0
    version: str = ""  # empty if the server gives no ETag and no date
    content: memoryview | bytes = b""
    is_gzipped: bool = False
    folders: Sequence[str] = ()


class Failure(Exception):
    """obstore's account of why a request failed."""

    @property
    def status(self) -> int | None:
        found = re.search(r"status code: (\d{3})", str(self))
        return int(found[1]) if found else None

    @property
    def is_over_compression(self) -> bool:
        """obstore takes no reply of unknown length, and no error page that is not text."""
        return re.search("MissingContentLength|invalid utf-8", str(self)) is not None


class BadOptions(Failure):
    """obstore cannot make a store of them."""


def nested(options: ObstoreOptions, name: str) -> ObstoreOptions:
    return cast(ObstoreOptions, options.get(name) or {})


class Requester:
    def __init__(self, url: str, options: ObstoreOptions) -> None:
        self._url, self._options, self._lock = url, options, threading.Lock()
        self._stores: dict[int, ObjectStore] = {}  # by their number of retries
        weakref.finalize(self, _keep_if_inherited, os.getpid(), self._stores)

    def __call__(self, request: ObjectRequest) -> Reply:
        # A first try on its own, since obstore would go on asking a server that has no HEAD.
        try:
            return self._send(request, retries=0)
        except Failure as failure:
            retries = cast(int, nested(self._options, "retry_config").get("max_retries", _RETRIES))
            is_final = failure.status in (401, 403) or failure.is_over_compression
            if request.verb == "head" or not retries or is_final:
                raise
        return self._send(request, retries - 1)

    def _send(self, request: ObjectRequest, retries: int) -> Reply:
        store, (verb, key, span) = self._store(retries), request
        try:
            if verb == "list":
                prefixes = store.list_with_delimiter(key or None)["common_prefixes"]
                return Reply(folders=tuple(prefix.rpartition("/")[2] for prefix in prefixes))
            found = store.get(key, options={"range": span} if span else {"head": verb == "head"})
            meta, encoding = found.meta, found.attributes.get("Content-Encoding", "")
            content = memoryview(found.bytes()) if verb == "get" else b""
        except FileNotFoundError:
            raise FileNotFoundError from None
        except Exception as error:  # obstore's own
            raise Failure(str(error)) from None
        date = meta["last_modified"]
        version = meta["e_tag"] or (date.isoformat() if date.timestamp() else "")
        return Reply(meta["size"], version, content, "gzip" in encoding.lower())

    def _store(self, retries: int) -> ObjectStore:
        with self._lock:  # making one reads the system's certificates
            if retries not in self._stores:
                self._stores[retries] = self._connect(retries)
        return self._stores[retries]

    def _connect(self, retries: int) -> ObjectStore:
        from obstore import store

        url, options = self._url, dict(self._options)
        is_web = url.startswith("http") and options.keys() <= {"client_options", "retry_config"}
        try:
            options["retry_config"] = {**nested(options, "retry_config"), "max_retries": retries}
            if "http://" in f"{url} {options}":  # asked for in so many words
                given = nested(options, "client_options")
                options["client_options"] = {"allow_http": True, **given}
            return (store.HTTPStore if is_web else store).from_url(url, **options)  # type: ignore[arg-type]
        except Exception as error:  # obstore's own, or Python's for a wrong type
            raise BadOptions(str(error)) from None


def _keep_if_inherited(owner: int, stores: object) -> None:
    """To free a store takes locks that the parent's threads may have held as it forked."""
    if os.getpid() != owner:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(stores))
