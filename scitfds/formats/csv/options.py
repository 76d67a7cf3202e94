"""What a user may say about delimited text."""

import dataclasses

from scitfds.errors import UsageError

WHITESPACE = " "
DATE_ORDERS = ("dmy", "mdy", "ymd")
_DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "whitespace": WHITESPACE}


@dataclasses.dataclass(frozen=True)
class CsvOptions:
    """None leaves a choice to the reader. `scitfds convert --help` describes each."""

    delimiter: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    header: bool | None = None
    skip_lines: int | None = None
    skip_footer: int | None = None
    quotes: bool = True
    comments: bool = True
    text_columns: tuple[str, ...] = ()
    missing_values: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in ("text_columns", "missing_values"):
            values = getattr(self, name)
            values = (values,) if isinstance(values, str) else values
            valid = isinstance(values, list | tuple) and all(isinstance(v, str) for v in values)
            self._require(name, valid, "a list of strings")
            object.__setattr__(self, name, tuple(values))
        for name in ("skip_lines", "skip_footer"):
            count = getattr(self, name)
            self._require(name, count is None or (type(count) is int and count >= 0), "0 or more")
        mark = _DELIMITERS.get(str(self.delimiter), self.delimiter)
        single = isinstance(mark, str) and len(mark) == 1 and mark.isascii()
        valid = mark is None or (single and mark not in '"\r\n\0')
        self._require("delimiter", valid, "one ASCII character, 'tab' or 'whitespace'")
        object.__setattr__(self, "delimiter", mark)
        self._require("decimal", self.decimal in (None, ".", ","), "'.' or ','")
        self._require("date_order", self.date_order in (None, *DATE_ORDERS), "dmy, mdy or ymd")
        self._require("header", isinstance(self.header, bool | None), "true or false")
        for name in ("quotes", "comments"):
            self._require(name, isinstance(getattr(self, name), bool), "true or false")
        self._require("encoding", _is_encoding(self.encoding), "an encoding, such as cp1251")

    def _require(self, name: str, valid: bool, wanted: str) -> None:
        if not valid:
            raise UsageError(f"--{name} must be {wanted}, not {getattr(self, name)!r}.")


def _is_encoding(name: str | None) -> bool:
    try:
        return name is None or bool("a".encode(name))
    except (LookupError, TypeError, ValueError):
        return False
