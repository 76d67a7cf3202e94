"""The folder of a site. It may hold users' own files, which are never touched."""

import json
from pathlib import Path

from scitfds.errors import FileError
from scitfds.storage.tfrecord.framing import file_xxh128

_RECORD = ".scitfds_catalog.json"
_DIGESTS = "xxh128"


class Output:
    """Keeps a record of the files that each format wrote, to replace or remove only those."""

    def __init__(self, folder: Path, format: str) -> None:
        self._folder, self._format = folder, format
        if folder.exists() and not folder.is_dir():
            raise FileError(folder, "it is a file", "Give --out a folder.")
        try:
            stored = json.loads((folder / _RECORD).read_text())
            digests = dict(stored.pop(_DIGESTS, {}))  # the first release kept none
            self._record = {format: list(map(str, names)) for format, names in stored.items()}
        except FileNotFoundError:
            self._record, digests = {}, {}
        except (ValueError, AttributeError, TypeError) as error:
            cause = "the list of the catalog's files is damaged"
            remedy = "Delete it and the old catalog, or choose another folder for --out."
            raise FileError(folder / _RECORD, cause, remedy) from error
        self._digests: dict[str, str] = digests
        listed = (name for names in self._record.values() for name in names)
        self._ours = set(filter(self._is_as_written, listed))

    def _is_as_written(self, name: str) -> bool:
        """False once the user has edited the file, or put their own in its place."""
        if name not in self._digests or not self._is_inside(name):
            return True
        path = self._folder / name
        return path.is_file() and file_xxh128(path) == self._digests[name]

    def check(self, name: str) -> None:
        path = self._folder / name
        if not self._is_inside(name) or (path.exists() and name not in self._ours):
            cause = "the catalog needs this name, and did not write what is there"
            raise FileError(path, cause, "Move it, or choose another folder for --out.")

    def write(self, files: dict[str, bytes]) -> None:
        for name in files:
            self.check(name)
        earlier = [name for name in self._record.pop(self._format, []) if name in self._ours]
        kept = {*files, *(name for names in self._record.values() for name in names)}
        self._folder.mkdir(parents=True, exist_ok=True)
        # Recorded first, so that an interrupted run still knows its own files.
        self._digests = {name: some for name, some in self._digests.items() if name not in files}
        self._save_record([*earlier, *files])
        for name, content in files.items():
            path = self._folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        for name in set(earlier) - kept:
            path = self._folder / name
            if self._is_inside(name) and path.is_file():
                path.unlink()
                if not any(path.parent.iterdir()):
                    path.parent.rmdir()
        self._digests |= {name: file_xxh128(self._folder / name) for name in files}
        self._save_record(list(files))

    def _is_inside(self, name: str) -> bool:
        """False for a name that a link, `..` or a root would lead elsewhere."""
        path = self._folder.resolve() / name
        return not Path(name).is_absolute() and path.resolve() == path

    def _save_record(self, names: list[str]) -> None:
        record = {**self._record, self._format: sorted(set(names))}
        listed = {name for some in record.values() for name in some}
        digests = {name: some for name, some in sorted(self._digests.items()) if name in listed}
        text = json.dumps({**record, _DIGESTS: digests}, indent=1)
        (self._folder / _RECORD).write_text(text + "\n")
