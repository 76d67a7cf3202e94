"""Finding one of PointNet's archives, zipped or unpacked, and reading its list files."""

import collections
import dataclasses
import shutil
import zipfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from scitfds.errors import DatasetError, SourceError
from scitfds.formats import archives
from scitfds.formats.discovery import natural_key
from scitfds.support.console import format_bytes, progress
from scitfds.support.machine import usable_cores

_SEARCH_DEPTH = 3
_MAX_LIST_BYTES = 64 << 20


@dataclasses.dataclass(frozen=True)
class Archive:
    """What one archive holds.

    Attributes:
        lists: For each group of HDF5 files, the file that lists them in order, and the pattern of
            their names. The pattern stands in for a list that is missing.
        class_list: The file whose lines begin with the class names.
        extras: Other text files that the builder reads.
    """

    zip_name: str
    folder: str
    lists: dict[str, tuple[str, str]]
    class_list: str = ""
    extras: tuple[str, ...] = ()

    @property
    def text_files(self) -> list[str]:
        lists = (name for name, _ in self.lists.values())
        return [name for name in (*lists, self.class_list, *self.extras) if name]

    def names_data(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for _, pattern in self.lists.values())


class LocalCopy:
    """The files of an archive by base name, whether `path` is its folder or its zip."""

    def __init__(self, path: Path, archive: Archive) -> None:
        self.path, self.archive, self.zipped = path, archive, not path.is_dir()
        if self.zipped:
            self._members = _members_of_zip(path, archive)
        else:
            self._members = {file.name: file.name for file in path.iterdir()}

    def __contains__(self, name: str) -> bool:
        return name in self._members

    def shown(self, name: str) -> Path:
        """The file as messages name it. In a zip, this is the zip's path and then the member's."""
        return Path(f"{self.path}/{self._members.get(name, name)}")

    def lines(self, name: str) -> list[str]:
        """The stripped lines of a text file, without the blank ones at its end."""
        if self.zipped:
            with archives.open_zip(self.path) as file, archives.reading(self.shown(name)):
                content = file.open(self._members[name]).read(_MAX_LIST_BYTES + 1)
        else:
            with open(self.shown(name), "rb") as text:
                content = text.read(_MAX_LIST_BYTES + 1)
        if len(content) > _MAX_LIST_BYTES:
            cause = f"the list is larger than {format_bytes(_MAX_LIST_BYTES)}"
            raise SourceError(self.shown(name), cause, "Restore it from the archive.")
        try:
            return [line.strip() for line in content.decode("utf-8-sig").rstrip().splitlines()]
        except UnicodeDecodeError as error:
            raise SourceError(self.shown(name), "not UTF-8 text", "Restore it.") from error

    def class_names(self) -> tuple[str, ...]:
        lines = self.lines(self.archive.class_list)
        names = tuple(line.split()[0].lower() for line in lines if line)
        if not names or len(set(names)) != len(lines):
            cause = "it should have one class on each line, and none twice"
            raise SourceError(self.shown(self.archive.class_list), cause, "Restore it.")
        return names

    def groups(self) -> dict[str, list[str]]:
        """The HDF5 files of each group, in the order of its list."""
        groups = {group: self._listed(*entry) for group, entry in self.archive.lists.items()}
        counts = collections.Counter(name for names in groups.values() for name in names)
        if twice := [name for name, count in counts.items() if count > 1]:
            raise SourceError(self.shown(twice[0]), "it is listed twice", "Fix the list files.")
        if not counts:
            raise SourceError(self.path, "it holds no HDF5 files", "Restore it from the archive.")
        return groups

    def _listed(self, list_name: str, pattern: str) -> list[str]:
        if list_name not in self:
            return sorted((n for n in self._members if fnmatchcase(n, pattern)), key=natural_key)
        # The lines begin with folders from their author's machine.
        names = [line.replace("\\", "/").split("/")[-1] for line in self.lines(list_name) if line]
        if missing := [name for name in names if name not in self]:
            cause = f"it lists {missing[0]}, which is missing"
            remedy = "Restore the file or, for a subset, take its line out."
            raise SourceError(self.shown(list_name), cause, remedy)
        return names

    def unlisted(self, listed: Sequence[str]) -> list[str]:
        names = filter(self.archive.names_data, self._members.keys() - listed)
        return sorted(names, key=natural_key)

    def source_files(self) -> list[Path]:
        if self.zipped:
            return [self.path]
        data = [name for names in self.groups().values() for name in names]
        return [self.path / name for name in (*self.archive.text_files, *data) if name in self]

    def on_disk(self, names: Sequence[str], scratch: Path) -> dict[str, Path]:
        """Where HDF5 can open each file. Members of a zip are unpacked under numbered names."""
        if not self.zipped:
            return {name: self.path / name for name in names}
        paths = {name: scratch / f"{number}.h5" for number, name in enumerate(names)}
        with archives.open_zip(self.path) as file:
            _check_room(sum(file.getinfo(self._members[n]).file_size for n in names), scratch)

            def unpack(name: str) -> None:
                with open(paths[name], "wb") as out:
                    out.writelines(archives.pieces(file, self._members[name], self.shown(name)))

            pool = ThreadPoolExecutor(usable_cores())
            with pool, progress("Unpacking", len(names), "files") as bar:
                for _ in pool.map(unpack, names):
                    bar.update()
        return paths


def _check_room(needed: int, scratch: Path) -> None:
    if needed > (free := shutil.disk_usage(scratch).free):
        cause = f"unpacking the zip takes {format_bytes(needed)}, and {format_bytes(free)} is free"
        raise DatasetError(scratch, cause, "Free some space, or choose another --data_dir.")


def _members_of_zip(path: Path, archive: Archive) -> dict[str, str]:
    folders: dict[PurePosixPath, dict[str, str]] = collections.defaultdict(dict)
    with archives.open_zip(path) as file:
        for name in file.namelist():
            member = PurePosixPath(name.replace("\\", "/"))
            if not archives.is_hidden(member.parts):
                folders[member.parent][member.name] = name
    listed = [names for names in folders.values() if names.keys() & archive.text_files]
    found = listed or [names for names in folders.values() if any(map(archive.names_data, names))]
    if len(found) != 1:
        cause = f"it holds {len(found) or 'no'} folders like {archive.folder}/"
        raise SourceError(path, cause, f"Use {archive.zip_name}, or its unpacked folder.")
    return found[0]


def locate(root: Path, archive: Archive) -> Path | None:
    """The archive's folder or zip at or below `root`. The nearest wins, and a folder over a zip."""
    if not root.is_dir():
        return root if root.exists() else None
    levels = [[root]]  # the folders and zips at each depth
    for _ in range(_SEARCH_DEPTH):
        below = (path for folder in levels[-1] for path in _children(folder))
        levels.append([path for path in below if path.suffix.lower() == ".zip" or path.is_dir()])
    # Two of the archives use the same file names, so bare files count only where pointed at.
    for belongs in (_has_lists, _is_named_zip, _has_data, _is_renamed_zip):
        for depth, paths in enumerate(levels):
            found = [path for path in paths if belongs(path, archive)]
            if belongs is _has_data and depth:
                found = [path for path in found if path.name == archive.folder]
            if len(found) > 1:
                cause = f"it holds several copies of the data ({', '.join(map(str, found[:3]))})"
                raise SourceError(root, cause, "Point --manual_dir at one of them.")
            if found:
                return found[0]
    return None


def _children(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not archives.is_hidden([path.name]))
    except OSError:  # a zip, or somebody else's folder
        return []


def _has_lists(path: Path, archive: Archive) -> bool:
    names = [child.name for child in _children(path)]
    has_hdf5 = any(name.endswith((".h5", ".hdf5")) for name in names)
    return has_hdf5 and any(name in archive.text_files for name in names)


def _is_named_zip(path: Path, archive: Archive) -> bool:
    return path.name == archive.zip_name and not path.is_dir()


def _has_data(path: Path, archive: Archive) -> bool:
    return any(archive.names_data(child.name) for child in _children(path))


def _is_renamed_zip(path: Path, archive: Archive) -> bool:
    try:
        with zipfile.ZipFile(path) as file:
            return any(name.split("/")[-1] in archive.text_files for name in file.namelist())
    except (OSError, *archives.DAMAGE):
        return False
