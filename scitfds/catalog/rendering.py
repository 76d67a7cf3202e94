"""The templates, and the filters that keep users' text text."""

import functools
import json
import re
from collections.abc import Callable

import jinja2
from markupsafe import Markup, escape

from scitfds.catalog import formatting
from scitfds.catalog.drawing import Picture
from scitfds.catalog.overview import Overview
from scitfds.catalog.schema import ShownFeature
from scitfds.support.console import format_bytes, visible

Address = Callable[[Picture], str]  # where a page finds a picture
_SEARCHED_NAMES = 2000


def render(name: str, address: Address, **values: object) -> str:
    return _environment(name.endswith(".html")).get_template(name).render(values, address=address)


def _searched(*texts: str) -> str:
    """A line for each. matching.js decides what counts as the same word."""
    return "\n".join(dict.fromkeys(" ".join(visible(text).split()) for text in texts if text))


def _feature_text(feature: ShownFeature, entry: Overview) -> str:
    names = (*feature.columns, *feature.class_names, *entry.statistics.values_of(feature).names)
    return _searched(feature.name, feature.units, *(name[:80] for name in names[:_SEARCHED_NAMES]))


def _search_index(entry: Overview) -> str:
    """JSON: the dataset's name, its other words, and each feature's name and words."""
    splits = (split.name for split in entry.splits)
    about = _searched(*entry.paragraphs, *splits, "synthetic" if entry.synthetic else "")
    features = [[visible(f.name), _feature_text(f, entry)] for f in entry.listed]
    return json.dumps([entry.title, about, features])


def _prose(text: str, html: bool) -> Markup:
    """A description, in which only `code` is markup."""
    pieces = re.split(r"`([\w./ =-]+)`", visible(text))
    plain, code = (escape, "<code>{}</code>") if html else (formatting.markdown_text, "`{}`")
    spelled = [code.format(p) if place % 2 else plain(p) for place, p in enumerate(pieces)]
    return Markup("".join(spelled))


@functools.cache
def _environment(html: bool) -> jinja2.Environment:
    # Markdown is escaped as autoescape does for HTML: everything that is not marked `safe`.
    spell = visible if html else formatting.markdown_text
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("scitfds.catalog"),
        autoescape=html,
        # With a context, jinja passes only expressions to it, and never the template's own text.
        finalize=jinja2.pass_context(lambda _, v: v if isinstance(v, Markup) else spell(v)),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "block": lambda text, language: Markup(formatting.markdown_block(text, language)),
        "bytes": format_bytes,
        "percent": lambda share: f"{share:.1%}" if not 0 < share < 0.0005 else "<0.1%",
        "prose": functools.partial(_prose, html=html),
        "feature_text": _feature_text,
        "search_index": _search_index,
    }
    for name in (
        "cells",
        "counted",
        "number",
        "shorten",
        "sparkline",
        "sparkline_path",
        "breakable",
        "table_width",
    ):
        environment.filters[name] = getattr(formatting, name)
    return environment
