"""Options as a Python caller writes them. Messages are written once, with flags, and respelled."""

import contextlib
import dataclasses
import json
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import cast

from scitfds.errors import FileError, ScitfdsError
from scitfds.formats import registry
from scitfds.planning.choices import Choices
from scitfds.planning.option_kinds import RUNS, SWITCH, flags_of, kinds_of

_PLACEHOLDER = r"[A-Z][A-Z=]*"
_WORD = r"(?:(?:'[^']*'|\"'\")+|(?!--)[^\s']*[^\s'.,;:)])"
_END = r"(?=[.,;:)]*(?:\s|$))"
# In a sentence, only these are taken for a flag's values.
_VALUE = rf"(?:'[^']*'|(?:\w+=)?-?[0-9]+|{_PLACEHOLDER}|[.,](?= for )){_END}"
_FLAG = re.compile(r"(?<![^\s(])--([a-z_]+)\b")
_CODE = re.compile(r"(^ *scitfds[ .].*$|`[^`\n]*`)", re.MULTILINE)
# What comes before flags that are to be typed as they stand.
_TO_TYPE = re.compile(r"(\b[Aa]dd|Add one):? $")


def call(function: str, first: object, keywords: Mapping[str, object]) -> str:
    named = (f"{name}={_literal(value)}" for name, value in keywords.items())
    return f"{function}({', '.join([_literal(first), *named])})"


def with_keywords(message: str) -> str:
    """`add --per file` becomes `add per="file"`. Whole commands and calls stay as they are."""
    pieces = _CODE.split(message)
    pieces[::2] = map(_respelled, pieces[::2])
    return "".join(pieces)


@contextlib.contextmanager
def errors_with_keywords() -> Iterator[None]:
    try:
        yield
    except ScitfdsError as error:
        paths = isinstance(error, FileError)
        error.args = (*error.args[:paths], *map(with_keywords, map(str, error.args[paths:])))
        raise


def _respelled(text: str) -> str:
    done = ""
    while flag := _FLAG.search(text):
        before, rest = text[: flag.start()], text[flag.end() :]
        words = _values_in(rest, flag[1], is_typed=bool(_TO_TYPE.search(before)))
        keyword = _keyword(flag[1], shlex.split(words))
        done += before + (f"`{keyword}`" if keyword else flag[0] + words)
        text = rest[len(words) :]
    return done + text


def _values_in(rest: str, name: str, is_typed: bool) -> str:
    """The start of `rest` that belongs to the flag before it."""
    kind = kinds_of(Choices).get(name)
    if kind is SWITCH:
        return ""
    if kind and (known := cast(Sequence[str], kind.parsing.get("choices"))):
        pattern = rf" (?:{'|'.join(known)})\b"
    elif is_typed and re.fullmatch(rf"(?: {_WORD})+\.?", line := rest.partition("\n")[0]):
        return line.removesuffix(".")
    else:
        pattern = rf"(?: {_VALUE})+| (?:dmy|mdy|ymd)\b"
    return found[0] if (found := re.match(pattern, rest)) else ""


def _keyword(name: str, words: Sequence[str]) -> str | None:
    values = [_value(word) for word in words]
    if name in flags_of(Choices):
        kind = kinds_of(Choices)[name]
        if kind is SWITCH or not words:
            return f"{name}={'True' * (kind is SWITCH)}"
        if "nargs" not in kind.parsing:
            return f"{name}={_literal(values[0] if 'type' in kind.parsing else _text(words[0]))}"
        several = kind.respelled([*map(_text, words)])
        return f"{name}={_literal([several] if kind is RUNS else several)}"
    for options in registry.all_options():
        for field in dataclasses.fields(cast(type, options.create)):
            if name.removeprefix("no_") == field.name:
                value: object = values[0] if values else _Placeholder("...")
                if "bool" in str(field.type):
                    value = name == field.name
                elif "=" in "".join(words):
                    value = dict(word.rsplit("=", 1) for word in words if "=" in word)
                return f"{options.key}={_literal({field.name: value})}"
    return None


class _Placeholder(str):
    """A word that stands for a value."""


def _text(word: str) -> str:
    is_placeholder = re.fullmatch("N|ARRAYS|INDEX|FORM", word)
    return _Placeholder(word) if is_placeholder else word


def _value(word: str) -> int | str:
    return int(word) if re.fullmatch("-?[0-9]+", word) else _text(word)


def _literal(value: object) -> str:
    if isinstance(value, _Placeholder):
        return value
    if isinstance(value, str) and value.isprintable():
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_literal(k)}: {_literal(v)}" for k, v in value.items()) + "}"
    return repr(value)
