"""Results that are kept beside the shards, for each stretch of one. Any may be lost."""

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path

import xxhash

from scitfds.storage.described import Dataset, Piece
from scitfds.storage.object_client import Forbidden
from scitfds.support.files import atomic_path
from scitfds.support.types import Json

# What a read-only dataset could not take, for as long as this process lives.
_unwritten: dict[str, bytes] = {}


class Kept:
    """The answers to one `question`, which must name all that they depend on but the records."""

    def __init__(self, dataset: Dataset, question: str) -> None:
        name = xxhash.xxh3_128_hexdigest(question.encode(errors="backslashreplace"))
        self._path = dataset.kept_folder and dataset.kept_folder / name
        self._shards, self._key_here = dataset.shard_identities, f"{dataset.folder} {name}"
        self._answers: dict[str, Mapping[str, Json]] = {}
        with contextlib.suppress(OSError, ValueError, Forbidden):
            content = _unwritten.get(self._key_here) or (self._path and self._path.read_bytes())
            digest, text = (content or b"").split(b"\n")
            current = set(self._shards.values())
            if digest == _digest(text):
                self._answers = {
                    k: v for k, v in json.loads(text).items() if k.split()[0] in current
                }

    def _key(self, piece: Piece) -> str:
        return f"{self._shards[piece.path]} {piece.skip} {piece.take}"

    def get(self, piece: Piece) -> Mapping[str, Json] | None:
        return self._answers.get(self._key(piece))

    def keep(self, answers: Mapping[Piece, Mapping[str, Json]]) -> None:
        self._answers |= {self._key(piece): answer for piece, answer in answers.items()}
        text = json.dumps(self._answers).encode()
        content = _digest(text) + b"\n" + text
        _unwritten[self._key_here] = content
        if isinstance(self._path, Path):
            with contextlib.suppress(OSError):
                self._path.parent.mkdir(parents=True, exist_ok=True)
                with atomic_path(self._path) as temporary:
                    temporary.write_bytes(content)
                _unwritten.pop(self._key_here, None)


def _digest(text: bytes) -> bytes:
    return xxhash.xxh3_64_hexdigest(text).encode()
