"""The code that decides a builder's records, so that work done by other code is not resumed."""

import contextlib
import functools
import inspect
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

import xxhash

import scitfds
from scitfds.tf import registry

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def code_digest(builder_class: type) -> str:
    """Of scitfds, the builder's folder, and the modules of the user's own that it imports."""
    own = inspect.getmodule(builder_class)
    files = {Path(module.__file__ or "") for module in _users_modules(own, own, set())}
    if (file := getattr(own, "__file__", None)) and registry.builder_file(str(Path(file).parent)):
        files.update(Path(file).parent.glob("*.py"))
    texts = [_package_digest(), *sorted(path.read_bytes() for path in files if path.is_file())]
    for function in filter(inspect.isfunction, vars(builder_class).values()) if not file else ():
        with contextlib.suppress(OSError):  # a notebook has its cells, but no file
            texts.append(inspect.getsource(function).encode())
    return xxhash.xxh3_128_hexdigest(b"\0".join(texts))


@functools.cache
def _package_digest() -> bytes:
    from scitfds import datasets

    folders = {*scitfds.__path__, *datasets.__path__}
    files = {path for folder in folders for path in Path(folder).rglob("*.py")}
    return xxhash.xxh3_128_digest(b"\0".join(sorted(map(Path.read_bytes, files))))


def _users_modules(
    module: ModuleType | None, first: ModuleType | None, seen: set[str]
) -> Iterator[ModuleType]:
    file = getattr(module, "__file__", None)
    if module is None or first is None or not file or file in seen:
        return
    seen.add(file)
    package = module.__name__.partition(".")[0]
    is_library = file.startswith(_INSTALLED) and package != first.__name__.partition(".")[0]
    if package != "scitfds" and not is_library:
        yield module
        for value in list(vars(module).values()):
            if isinstance(value, type) or inspect.isfunction(value):
                value = sys.modules.get(value.__module__)
            if isinstance(value, ModuleType):
                yield from _users_modules(value, first, seen)
