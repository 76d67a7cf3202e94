"""The encoding of some text, by `charset_normalizer`, or a refusal where it cannot tell."""

import math
import re
from pathlib import Path

import charset_normalizer

from scitfds.errors import SourceError

NAME_IT = "Name its encoding with --encoding, such as cp1252, cp1251, shift_jis or gbk."
_WIDE = ["utf_8", "utf_16", "utf_32", "utf_16_le", "utf_16_be"]
# What spreadsheets and instruments write. The library's other 80 only bring false matches.
_NARROW = ["utf_8", "cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256"]
_NARROW += ["cp932", "cp949", "cp950", "gb18030", "euc_jp", "koi8_r"]
# Differences in the library's scores that mean nothing in a table.
_CLOSE_CHAOS, _CLOSE_COHERENCE = 0.05, 0.02
# What other text looks like in Windows-1252: a word without ASCII, or a misplaced sign or letter.
_NOT_WESTERN = re.compile(
    r"[^\0-\x7f]{3}|(?<!\w)[^\0-\x7f]{2}(?![a-zA-Z0-9])"
    r"|[ƒŽŸðýþÐÝÞ]|[a-z]{2}[³¹¿][a-z]|[£¯][a-zó]|œ[^a-z]"
)


def readings(data: bytes) -> list[charset_normalizer.CharsetMatch]:
    """The ways to read `data` as text, the likeliest first."""
    # The library's threshold is for prose. It would reject a table full of symbols such as °C.
    matches = charset_normalizer.from_bytes(
        data,
        cp_isolation=_WIDE if b"\0" in data else _NARROW,
        threshold=math.inf,
        preemptive_behaviour=False,
    )
    return [match for match in matches if is_text(str(match))]


def is_text(text: str) -> bool:
    """A table has few control characters, and some ASCII if only between its rows."""
    controls = re.findall(r"[\x00-\x08\x0e-\x19\x1c-\x1f]", text)
    return len(controls) <= 1 + len(text) // 100 and min(text, default="").isascii()


def encoding_of(path: Path, data: bytes) -> str:
    if not (found := readings(data)):
        remedy = f"Export the table as CSV. Is it text all the same? {NAME_IT}"
        raise SourceError(path, "it is not text in any usual encoding", remedy)
    best, by_name = found[0], {name: m for m in found for name in m.could_be_from_charset}
    if "utf_8" in by_name:  # no other text is valid UTF-8 by chance
        return "utf_8"
    # The library scores letters, so it takes °C or 5 € for almost anything but what it is.
    if (western := by_name.get("cp1252")) and not _NOT_WESTERN.search(str(western)):
        return "cp1252"
    close = [match for match in found if match.chaos < best.chaos + _CLOSE_CHAOS]
    rivals = [match for match in close if match.coherence > best.coherence - _CLOSE_COHERENCE]
    if len(rivals) == 1 and not any(match is western for match in close):
        return best.encoding
    shown = ", ".join(f"{first_word(str(m))!r} in {m.encoding}" for m in found[:5])
    cause = f"it is not UTF-8, and too little in it tells its encoding: {shown}"
    raise SourceError(path, cause, NAME_IT)


def first_word(text: str) -> str:
    """The first that is not ASCII."""
    word = re.search(r"\w{0,8}[^\x00-\x7f][^\x00-\x2f;|]{0,16}", text)
    return word[0] if word else ""
