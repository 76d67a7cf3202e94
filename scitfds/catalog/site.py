"""An index and a page for each dataset, in HTML or Markdown."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from scitfds.catalog.croissant import USE, croissant_json
from scitfds.catalog.entry import CatalogEntry, describe
from scitfds.catalog.formatting import shorten
from scitfds.catalog.output import Output
from scitfds.catalog.rendering import render
from scitfds.errors import DatasetError, ScitfdsError, UsageError
from scitfds.storage.locating import list_names
from scitfds.storage.object_client import SCHEMES, public
from scitfds.support.console import progress, warn
from scitfds.tf import tfds_private
from scitfds.tf.stored import open_stored

_SUFFIX_BY_FORMAT = {"html": "html", "markdown": "md"}


def write_catalog(
    data_dir: str | None, out: Path, format: str, url: str | None = None
) -> tuple[Path, int]:
    """Returns the index, and how many datasets have a page. `url` is the address of `data_dir`."""
    if url is not None and not (
        url.partition("://")[0] in SCHEMES and public(url) == url.rstrip("/")
    ):
        raise UsageError(
            "--url is the address at which others find the data_dir, such as https://host/data or "
            "s3://bucket/data. Pages are public, so give it without a password or a query."
        )
    roots = [r if "://" in r else os.path.abspath(r) for r in tfds_private.data_dirs(data_dir)]
    found = [(name, root) for root in roots for name in list_names(root)]
    if not found:
        remedy = "Run `scitfds build` or `scitfds convert` first, or pass the right --data_dir."
        raise DatasetError(", ".join(roots), "no dataset is built here", remedy)
    index = f"index.{_SUFFIX_BY_FORMAT[format]}"
    Output(out, format).check(index)
    entries, failures = [], dict[str, str]()
    listed = set[str]()  # earlier versions of appended datasets, which the newest's page shows
    with progress("Reading", len(found), "datasets") as bar:
        for name, root in reversed(found):  # the newest version first
            bar.update()
            if (folder := os.path.join(root, *name.rsplit(":", 1))) in listed:
                continue
            with _sparing_the_rest(name, failures):
                entry = describe(open_stored(folder), root, url=url and public(url))
                entries.append(entry)
                listed.update(
                    os.path.join(os.path.dirname(folder), v.version) for v in entry.versions
                )
    if not (count := write_site(entries, failures, out, format)):
        raise DatasetError(", ".join(roots), "no dataset here can be read", "See the warnings.")
    return out / index, count


def write_site(
    entries: Sequence[CatalogEntry], failures: Mapping[str, str], out: Path, format: str
) -> int:
    """Returns how many datasets have a page. If none has, it writes nothing."""
    suffix, failures = _SUFFIX_BY_FORMAT[format], {**failures}
    files, pages, addresses = dict[str, bytes](), dict[str, CatalogEntry](), dict[int, str]()

    def rendered(template: str, **values: object) -> bytes:
        return render(f"{template}.{suffix}", lambda p: addresses[id(p)], **values).encode()

    for stem, entry in _by_file_stem(entries).items():
        own = {}
        shown = [picture for gallery in entry.pictures.galleries for picture in gallery.pictures]
        for name, picture in [("thumbnail", entry.pictures.thumbnail), *enumerate(shown, 1)]:
            if picture is not None:
                addresses[id(picture)] = f"pictures/{stem}/{name}.{picture.kind}"
                own[addresses[id(picture)]] = picture.content
        with _sparing_the_rest(f"{entry.title}:{entry.info.version}", failures):
            text = croissant_json(entry)
            page = rendered("dataset", entry=entry, stem=stem, croissant=text, croissant_use=USE)
            own |= {f"{stem}.{suffix}": page, f"{stem}.croissant.json": f"{text}\n".encode()}
            files, pages[stem] = files | own, entry
    if pages:
        files[f"index.{suffix}"] = rendered("index", pages=pages, failures=failures)
        Output(out, format).write(files)
    return len(pages)


@contextlib.contextmanager
def _sparing_the_rest(name: str, failures: dict[str, str]) -> Iterator[None]:
    """Whatever is wrong with one dataset, the others get their pages."""
    try:
        yield
    except Exception as error:
        failures[name] = shorten(error if isinstance(error, ScitfdsError) else repr(error), 600)
        warn(f"{name} cannot be read, and has no page. {failures[name]}")


def _by_file_stem(entries: Sequence[CatalogEntry]) -> dict[str, CatalogEntry]:
    """The newest version of a dataset has its bare name, so that links to it last."""
    newest_first = sorted(entries, key=lambda entry: entry.info.version, reverse=True)
    pages, taken = {}, {"index"}
    for entry in sorted(newest_first, key=lambda entry: entry.title.casefold()):
        bare = re.sub(r"[^\w-]+", "-", entry.title, flags=re.ASCII).strip("_-")[:100] or "dataset"
        stems = (bare, *(f"{bare}-{entry.info.version}" + "_" * n for n in range(len(entries))))
        stem = next(stem for stem in stems if stem.casefold() not in taken)
        taken.add(stem.casefold())
        pages[stem] = entry
    return pages
