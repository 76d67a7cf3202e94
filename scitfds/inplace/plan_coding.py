"""A plan as bytes. Others may be able to write those, so reading them calls nothing they name.

They are JSON, then the contents of arrays. The JSON has the plain values, and a list of nodes,
each made from values and nodes before it. An object of planning's or a format's classes is made
empty and given its attributes: none of its methods runs.
"""

import enum
import functools
import importlib
import json
import math
import types
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

if TYPE_CHECKING:
    import pyarrow

_PACKAGES = ("scitfds.formats.", "scitfds.planning.")
# Those that a table keeps, to open its file with.
_FUNCTIONS = {
    "contextlib nullcontext",
    "scitfds.formats.contents _no_arrays",
    "scitfds.formats.hdf5.files h5py_lock",
    "scitfds.formats.hdf5.format open_reader",
    "scitfds.formats.libraries.adapter open_reader",
    "scitfds.formats.npy.reader open_reader",
    "scitfds.formats.zarr.reader open_reader",
}
_PLAIN = (str, int, float, bool, type(None))
# The values and nodes that a node is made of. mypy cannot follow their types.
Items = Sequence


class Unwritable(TypeError):
    """A plan that holds something which has no safe form."""


def dumps(value: object) -> bytes:
    writer = _Writer()
    root = writer.number(value)
    text = json.dumps([writer.plain, writer.kinds, writer.nodes, root], separators=(",", ":"))
    return b"".join([text.encode(), b"\n", *writer.buffers])


def loads(data: bytes) -> object:
    """Raises any `Exception` for what `dumps` did not write."""
    end = data.index(b"\n")
    plain, kinds, nodes, root = json.loads(data[:end])
    makers = [_maker(memoryview(data)[end + 1 :], *kind) for kind in kinds]
    # Nodes count from 0, and plain values from -1 down.
    made = [None] * len(nodes) + plain[::-1]
    get = made.__getitem__
    for number, node in enumerate(nodes):
        made[number] = makers[node.pop()]([*map(get, node)])
    return made[root]


class _Writer:
    def __init__(self) -> None:
        self.plain: list[object] = []
        self.kinds: list[tuple[str, ...]] = []
        self.nodes: list[tuple[int, ...]] = []
        self.buffers: list[bytes] = []
        self._plain: dict[tuple[type, object], int] = {}
        self._kinds: dict[tuple[str, ...], int] = {}
        self._equal: dict[tuple[int, ...], int] = {}
        self._seen: dict[int, tuple[int, object]] = {}  # holds each, so that its id stays its own
        self._size = 0

    def number(self, value: object) -> int:
        cls: type = type(value)
        if cls in _PLAIN:
            key = cls, repr(value) if cls is float else value
            if key not in self._plain:
                self.plain.append(value)
                self._plain[key] = -len(self.plain)
            return self._plain[key]
        if seen := self._seen.get(id(value)):
            return seen[0]
        kind, items = self._parts(value)
        if kind not in self._kinds:
            self._kinds[kind] = len(self.kinds)
            self.kinds.append(kind)
        node, number = (*map(self.number, items), self._kinds[kind]), len(self.nodes)
        if _is_shared(cls):  # most of what is said of one file is said of all
            number = self._equal.setdefault(node, number)
        if number == len(self.nodes):
            self.nodes.append(node)
        self._seen[id(value)] = number, value
        return number

    def _parts(self, value: object) -> tuple[tuple[str, ...], Iterable[object]]:
        cls: type = type(value)
        if cls in (tuple, list, set, frozenset):
            return (cls.__name__,), cast(Iterable[object], value)
        if isinstance(value, dict):
            return ("dict",), (*value, *value.values())
        if cls.__module__.startswith(_PACKAGES):
            if isinstance(value, enum.Enum):
                return ("member", _name(cls)), [value.name]
            if isinstance(value, tuple):
                return ("named", _name(cls)), value
            state = {name: getattr(value, name) for name in _slots(cls)} or vars(value)
            return ("object", _name(cls), *state), state.values()
        if isinstance(value, Path):
            return ("path",), [str(value)]
        if isinstance(value, np.dtype):
            return _dtype_parts(value)
        if isinstance(value, np.ndarray | np.generic):
            return self._array_parts(value)
        if isinstance(value, bytes):
            return ("bytes",), [value.decode("latin-1")]
        if isinstance(value, range):
            return ("range",), (value.start, value.stop, value.step)
        if isinstance(value, functools.partial) and not value.keywords:
            return ("partial",), (value.func, *value.args)
        if isinstance(value, type | types.FunctionType) and _name(value) in _FUNCTIONS:
            return ("function", _name(value)), ()
        if cls.__module__ == "pyarrow.lib" and hasattr(value, "num_buffers"):
            import pyarrow

            return ("arrow type",), [pyarrow.schema([("", value)]).serialize().to_pybytes()]
        raise Unwritable(repr(value))

    def _array_parts(self, array: np.ndarray | np.generic) -> tuple[tuple[str], Iterable[object]]:
        if isinstance(array, np.generic):
            return ("scalar",), [np.asarray(array)]
        if array.dtype == object:
            return ("objects",), (array.shape, *array.flat)
        if array.dtype.hasobject or type(array) is not np.ndarray:
            raise Unwritable(repr(array.dtype))
        self.buffers.append(array.tobytes())
        self._size += array.nbytes
        return ("array",), (array.dtype, array.shape, self._size - array.nbytes)


@functools.cache
def _is_shared(cls: type) -> bool:
    """Whether equal ones can be one."""
    params = getattr(cls, "__dataclass_params__", None)
    is_value = (params and params.frozen and params.eq) or cls.__module__ == "pyarrow.lib"
    return bool(is_value) or issubclass(cls, tuple | bytes | frozenset | Path | np.dtype)


@functools.cache
def _slots(cls: type) -> list[str]:
    return [name for base in cls.__mro__ for name in vars(base).get("__slots__", ())]


def _name(named: type | types.FunctionType) -> str:
    return f"{named.__module__} {named.__qualname__}"


def _dtype_parts(dtype: np.dtype) -> tuple[tuple[str], Iterable[object]]:
    if dtype.subdtype:
        return ("dtype",), [dtype.subdtype]
    if not dtype.fields:
        return ("dtype",), [dtype.str]
    formats, offsets = zip(*(dtype.fields[name][:2] for name in dtype.names or ()), strict=True)
    layout = {"names": dtype.names, "formats": formats, "offsets": offsets}
    return ("dtype",), [layout | {"itemsize": dtype.itemsize}]


def _maker(
    buffers: memoryview, kind: str, name: str = "", *fields: str
) -> Callable[[Items], object]:
    if kind == "array":
        return lambda items: _array(buffers, *items)
    if not name:
        return _MAKERS[kind]
    module, _, own = name.partition(" ")
    if not (name in _FUNCTIONS if kind == "function" else module.startswith(_PACKAGES)):
        raise ValueError(f"no plan holds {name}")
    cls = vars(importlib.import_module(module))[own]
    if kind == "function":
        return lambda _: cls
    if not (isinstance(cls, type) and _name(cls) == name):  # but only imported there
        raise ValueError(f"no plan holds {name}")
    if kind == "member":
        return lambda items: cast(type[enum.Enum], cls).__members__[items[0]]
    if kind == "named":
        return functools.partial(tuple.__new__, cls)
    return functools.partial(_slotted if _slots(cls) else _object, cls, fields)


def _object(cls: type, fields: Sequence[str], items: Items) -> object:
    made: object = object.__new__(cls)
    vars(made).update(zip(fields, items, strict=True))
    return made


def _slotted(cls: type, fields: Sequence[str], items: Items) -> object:
    made: object = object.__new__(cls)
    for name, item in zip(_slots(cls), items, strict=True):
        object.__setattr__(made, name, item)
    return made


def _dict(items: Items) -> dict[object, object]:
    return dict(zip(items, items[len(items) // 2 :], strict=False))


def _array(buffers: memoryview, dtype: np.dtype, shape: tuple[int, ...], start: int) -> np.ndarray:
    if not dtype.itemsize:
        return np.empty(shape, dtype)
    return np.frombuffer(buffers, dtype, math.prod(shape), start).reshape(shape).copy()


def _objects(items: Items) -> np.ndarray:
    return np.fromiter(items[1:], object, len(items) - 1).reshape(items[0])


def _arrow_type(items: Items) -> "pyarrow.DataType":
    import pyarrow

    return pyarrow.ipc.read_schema(pyarrow.py_buffer(items[0])).field(0).type


_MAKERS: dict[str, Callable[[Items], object]] = {
    "tuple": tuple,
    "list": lambda items: items,
    "set": set,
    "frozenset": frozenset,
    "dict": _dict,
    "path": lambda items: Path(items[0]),
    "bytes": lambda items: str.encode(items[0], "latin-1"),
    "range": lambda items: range(*items),
    "partial": lambda items: functools.partial(items[0], *items[1:]),
    "dtype": lambda items: np.dtype(items[0]),
    "scalar": lambda items: np.asarray(items[0])[()],
    "objects": _objects,
    "arrow type": _arrow_type,
}
