"""Requests to a bucket or a web server, through `obstore`. Its errors lose their secrets here."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import os
import re
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from scitfds.errors import DatasetError, UsageError
from scitfds.support.threads import Fetchers

if TYPE_CHECKING:
    from obstore import GetOptions, ObjectMeta
    from obstore.store import ObjectStore

SCHEMES = ("http", "https", "s3", "gs", "az")
_EXTENSION = "obstore._obstore"
_REPLACED = "the dataset was replaced while it was being read", "Load it again."
_CUT = "the server's reply was cut short", "Check the connection, and try again."
_NO_ACCESS = "Check the credentials, in the environment or in storage_options, and their rights."
# The first that obstore's account of an error holds gives its cause and remedy.
_FAULTS = {
    "RangeNotSupported|NotPartial": (
        "the server ignores Range requests",
        "Serve the folder with one that honours them, such as nginx, or download it.",
    ),
    "kind: Timeout|TimedOut": (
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
    version: str


def public(url: str) -> str:
    """Without a user, a password or a signed query."""
    return re.sub(r"(?<=://)[^/]*@|[?#].*", "", url).rstrip("/")


class _Library:
    """obstore, as this process can use it."""

    def __init__(self) -> None:
        self.lock, self._is_inherited = threading.Lock(), False
        self._kept: list[object] = []
        os.register_at_fork(after_in_child=self._forked)

    def _forked(self) -> None:
        self.lock, self._is_inherited = threading.Lock(), _EXTENSION in sys.modules

    def stores(self) -> ModuleType:
        if self._is_inherited:
            self._load_a_copy()
            self._is_inherited = False
        return importlib.import_module("obstore.store")

    def _load_a_copy(self) -> None:
        # Its threads do not survive a fork, as for a DataLoader's workers: a request would hang
        # both processes. Only another copy of the compiled module starts new ones.
        file = sys.modules[_EXTENSION].__file__ or ""
        inherited = [name for name in sys.modules if name.partition(".")[0] == "obstore"]
        self._kept += map(sys.modules.pop, inherited)
        with tempfile.TemporaryDirectory() as folder:
            spec = importlib.util.spec_from_file_location(_EXTENSION, shutil.copy(file, folder))
            assert spec and spec.loader
            sys.modules[_EXTENSION] = module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)


_library = _Library()


class Client:
    """The files below one URL. Each must stay as it was when it was first seen."""

    def __init__(self, url: str, options: Mapping[str, object] | None) -> None:
        if not isinstance(options, Mapping | None):
            raise UsageError("storage_options must be a dict of obstore's options.")
        self._url, self._options, self.public = url, dict(options or {}), public(url)
        self.can_list = not url.startswith("http")
        self._stores: dict[int, ObjectStore] = {}  # by process
        self._seen: dict[str, Stat] = {}
        self._early: dict[tuple[int, str], Future[memoryview]] = {}
        self._fetchers = Fetchers(8)

    def __reduce__(self) -> tuple[type[Client], tuple[object, ...]]:
        return Client, (self._url, self._options)

    @property
    def _store(self) -> ObjectStore:
        if (pid := os.getpid()) not in self._stores:
            with _library.lock:  # making one reads the system's certificates
                self._stores[pid] = self._stores.get(pid) or self._connect()
        return self._stores[pid]

    def _connect(self) -> ObjectStore:
        stores, options = _library.stores(), dict(self._options)
        is_web = not self.can_list and options.keys() <= {"client_options", "retry_config"}
        try:
            if "http://" in f"{self._url} {options}":  # asked for in so many words
                given = options.get("client_options") or {}
                options["client_options"] = {"allow_http": True, **given}  # type: ignore[dict-item]
            return (stores.HTTPStore if is_web else stores).from_url(self._url, **options)
        except Exception as error:  # obstore's own, or Python's for a wrong type
            raise UsageError(
                f"Cannot open {self.public} ({self._gist(error)}). Check it and storage_options."
            ) from None

    def stat(self, key: str) -> Stat:
        if key not in self._seen:
            with self._explained(key) as store:
                self._seen.setdefault(key, _stat(store.head(key)))
        return self._seen[key]

    def ask_early(self, key: str) -> None:
        """For a small file that may be needed, so that several share one round trip."""
        if (os.getpid(), key) not in self._early:
            self._early[os.getpid(), key] = self._fetchers.submit(self.get, key)

    def whole(self, key: str) -> memoryview:
        early = self._early.get((os.getpid(), key))
        return early.result() if early else self.get(key)

    def get(self, key: str, span: tuple[int, int] | None = None) -> memoryview:
        options: GetOptions = {"range": span} if span else {}
        with self._explained(key) as store:
            reply = store.get(key, options=options)
            stat, content = _stat(reply.meta), memoryview(reply.bytes())
        if self._seen.setdefault(key, stat) != stat:
            raise RemoteError(f"{self.public}/{key}", *_REPLACED)
        if span and len(content) < min(span[1], stat.st_size) - span[0]:
            raise RemoteError(f"{self.public}/{key}", *_CUT)
        return content

    def folders(self, key: str) -> list[str]:
        with self._explained(key) as store:
            found = store.list_with_delimiter(key or None)["common_prefixes"]
        return [prefix.rpartition("/")[2] for prefix in found]

    @contextlib.contextmanager
    def _explained(self, key: str) -> Iterator[ObjectStore]:
        store, url = self._store, f"{self.public}/{key}"
        try:
            yield store
        except FileNotFoundError:
            raise FileNotFoundError(2, "404 Not Found", url) from None
        except Exception as error:  # obstore's own
            raise self._refusal(url, error) from None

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


def _stat(meta: ObjectMeta) -> Stat:
    return Stat(meta["size"], meta["e_tag"] or meta["last_modified"].isoformat())
