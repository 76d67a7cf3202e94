"""Fetching one zip through TFDS's download manager, from a host that may be dead."""

import contextlib
import os
import shutil
import urllib.parse
import zipfile
from collections.abc import Iterator
from pathlib import Path

import requests
import tensorflow_datasets as tfds

from scitfds.errors import SourceError, UsageError
from scitfds.formats.archives import why_no_zip
from scitfds.support.console import notice
from scitfds.tf import tfds_private

MIRROR_VARIABLE = "SCITFDS_MIRROR"
CONNECT_SECONDS = 10
SILENCE_SECONDS = 20
_PIECE_BYTES = 64 << 10


def mirror_url(zip_name: str) -> str | None:
    """Where the user's mirror has the zip. They may name the zip itself, or its folder."""
    mirror = os.environ.get(MIRROR_VARIABLE)
    if not mirror:
        return None
    try:
        url = urllib.parse.urlsplit(mirror)
    except ValueError:
        url = urllib.parse.urlsplit("")
    if url.scheme not in ("http", "https") or not url.netloc:
        raise UsageError(
            f"The mirror must be an http:// or https:// URL, not {mirror!r}. "
            "For a local copy, use --manual_dir."
        )
    if not url.path.lower().endswith(".zip"):
        url = url._replace(path=f"{url.path.rstrip('/')}/{zip_name}")
    return url.geturl()


class Download:
    """A zip in TFDS's download cache. One that is there already is not fetched or read again."""

    def __init__(
        self,
        builder: tfds.core.DatasetBuilder,
        dl_manager: tfds.download.DownloadManager,
        url: str,
        manual_route: str,
    ) -> None:
        self.registering = bool(dl_manager.register_checksums)
        parts = urllib.parse.urlsplit(url)
        # Without any password or token, since it goes into messages and the manifest.
        self.url = f"{parts.scheme}://{parts.netloc.split('@')[-1]}{parts.path}"
        self._remedy = f"Try --mirror URL (or {MIRROR_VARIABLE}), or do it by hand. {manual_route}"
        self._tsv = tfds_private.checksums_path(builder)
        self._registered_before = self._tsv.read_bytes() if self.registering else None
        self._cache = cache = Path(dl_manager.download_dir, builder.name)
        earlier = set(cache.glob("*.tmp.*"))
        try:
            with _impatient(url, self.url):
                self.path = Path(dl_manager.download(url))
        except Exception as error:  # TFDS passes on whatever requests raises, and adds its own
            left = [file for tmp in set(cache.glob("*.tmp.*")) - earlier for file in tmp.iterdir()]
            raise SourceError(self.url, _explain(error, left), self._remedy) from error
        finally:
            for folder in set(cache.glob("*.tmp.*")) - earlier:
                shutil.rmtree(folder, ignore_errors=True)
        if not zipfile.is_zipfile(self.path):
            raise self.refusal(why_no_zip(self.path))

    def refusal(self, cause: str) -> SourceError:
        """Forgets the download, so that the next try starts afresh."""
        if self.path.is_relative_to(self._cache):  # TFDS may have found the user's own copy
            self.path.unlink(missing_ok=True)
            Path(f"{self.path}.INFO").unlink(missing_ok=True)
        if self._registered_before is not None:
            self._tsv.write_bytes(self._registered_before)
        return SourceError(self.url, f"the download is refused: {cause}", self._remedy)


def _explain(error: Exception, received: list[Path]) -> str:
    text = f"{type(error).__name__}: {error}"
    if "NonMatchingChecksum" in text:
        damage = [why_no_zip(path) for path in received if not zipfile.is_zipfile(path)]
        return f"the download is refused: {(damage or ['it differs from the known checksum'])[0]}"
    if "timed out" in text or isinstance(error, requests.Timeout):
        return "the download failed: the server does not answer"
    if isinstance(error, requests.exceptions.SSLError):
        return "the download failed: the server's certificate or TLS set-up is invalid"
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the download failed: the connection broke off"
    if isinstance(error, requests.ConnectionError):
        return "the download failed: the server cannot be reached"
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"the download failed with HTTP status {error.response.status_code}"
    return f"the download failed ({text[:200]})"


@contextlib.contextmanager
def _impatient(url: str, shown: str) -> Iterator[None]:
    """TFDS sets no timeout and retries ten times, and has a setting for neither."""
    responses: list[requests.Response] = []

    @contextlib.contextmanager
    def fetch(verify: bool) -> Iterator[tuple[requests.Response, Iterator[bytes]]]:
        notice(f"Downloading {shown}")
        timeout = CONNECT_SECONDS, SILENCE_SECONDS
        with requests.get(url, stream=True, verify=verify, timeout=timeout) as response:
            responses.append(response)
            if response.status_code != 200:
                raise requests.HTTPError(response=response)
            yield response, response.iter_content(_PIECE_BYTES)

    try:
        with tfds_private.fetching_with(url, fetch):
            yield
    finally:
        # After Ctrl-C, TFDS's thread would carry on and keep the process alive.
        for response in responses:
            response.close()
