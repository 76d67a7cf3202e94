"""Reading pickles as data. Nothing that a pickle names is imported or called."""

import contextlib
import dataclasses
import io
import operator
import pickle
import pickletools
import re
from collections.abc import Callable

import numpy as np

from scitfds.support.types import Json

_MAX_DEPTH = 16
_MAX_JSON_BYTES = 256 << 10
_SCALARS = (str, bytes, int, float, type(None))
_STOCK: dict[int, Callable[..., None]] = pickle._Unpickler.dispatch
# The opcodes that only make and move literals, lists and tuples.
_PLAIN = re.compile(
    r"(SHORT_)?(BIN)?(INT|LONG|FLOAT|STRING|UNICODE|BYTES)[1248]?|NONE|NEWTRUE|NEWFALSE|EMPTY_DICT"
    r"|(EMPTY_)?(LIST|TUPLE[123]?)|APPENDS?|(LONG_)?(BIN)?(PUT|GET)|MEMOIZE|(STACK_)?GLOBAL"
    r"|MARK|PROTO|FRAME|STOP"
)


class PickleError(ValueError):
    """The pickle is damaged, or holds more than plain data."""


@dataclasses.dataclass(eq=False, repr=False)
class Opaque:
    """Stands where unpickling would have imported `name`, or called it with `args`."""

    name: str
    args: tuple[object, ...] = ()
    state: object = None


def loads(data: bytes) -> object:
    """Numbers, strings, lists, tuples and dicts as they are; anything else as an `Opaque`."""
    try:
        return _Unpickler(io.BytesIO(data), encoding="utf-8", errors="surrogateescape").load()
    except PickleError:
        raise
    except Exception as error:  # `pickle` documents no bound on what bad input raises
        raise PickleError("its pickle is damaged") from error


class _Unpickler(pickle._Unpickler):
    """Python's own unpickler. Unlike the one in C, it lets a subclass replace any opcode."""

    stack: list[object]

    def find_class(self, module: str, name: str) -> Opaque:
        return Opaque(name.strip())

    def _vet(self, name: str, code: int) -> None:
        match name, self.stack:
            case "REDUCE" | "NEWOBJ", [*_, Opaque(function), tuple(args)]:
                self.stack[-2:] = [_result(function, args)]
            case "BUILD", [*_, Opaque() as target, _]:
                target.state = self.stack.pop()
            case "BYTEARRAY8", _:  # the stock one allocates whatever length is claimed
                _STOCK[pickle.BINBYTES8[0]](self)
                self.stack[-1] = Opaque("bytearray")
            case "DICT" | "SETITEMS" | "SETITEM", items:
                keys = items[-2:-1] if name == "SETITEM" else items[::2]
                # Hashing nested tuples can take for ever, or overflow the C stack.
                if not all(isinstance(key, _SCALARS) for key in keys):
                    raise PickleError("its pickle has a dict whose keys are not plain")
                _STOCK[code](self)
            case _:
                raise PickleError(f"its pickle uses {name}, which plain data does not need")

    dispatch = {
        code: _STOCK[code] if _PLAIN.fullmatch(name) else operator.methodcaller("_vet", name, code)
        for code, name in ((ord(opcode.code), opcode.name) for opcode in pickletools.opcodes)
    }


def _result(name: str, args: tuple[object, ...]) -> object:
    """The value of the few calls that only spell a number or a string."""
    match name, args:
        case "encode", (str(text), "latin1"):
            return text.encode("latin-1")
        case "scalar", (Opaque(_, (str(code), *_), (_, order, *_)), str() | bytes() as raw):
            if re.fullmatch(r"[biuf][1248]|[SU]\d{1,6}", code):
                raw = raw.encode("utf-8", "surrogateescape") if isinstance(raw, str) else raw
                return (
                    np.frombuffer(raw, (">" if order == ">" else "<") + code).item() if raw else ""
                )
    return Opaque(name, args)


def object_array(data: bytes) -> np.ndarray:
    """A pickled NumPy array of objects."""
    match loads(data):
        case Opaque("_reconstruct", _, (_, tuple(shape), _, _, list(items))):
            with contextlib.suppress(TypeError, ValueError):
                # NumPy lists objects in C order, whatever the array's own order.
                return np.fromiter(items, object, len(items)).reshape(shape)
    raise PickleError("it is a pickled Python object, not an array")


def is_missing(value: object) -> bool:
    if isinstance(value, Opaque):
        return value.name in ("NA", "_nat_unpickle", "__nat_unpickle")
    return value is None or (isinstance(value, float) and value != value)


def object_dtype(values: np.ndarray) -> np.dtype:
    """The type that holds a column of pickled objects exactly, or `PickleError`."""
    present = [value for value in values if not is_missing(value)]
    kinds, complete = set(map(type, present)), len(present) == len(values)
    if kinds <= {str, bytes}:
        return np.dtype(object)
    if kinds == {bool}:
        return np.dtype(bool if complete else float)
    if kinds <= {int, float}:
        largest = max((abs(value) for value in present if type(value) is int), default=0)
        if kinds == {int} and complete and largest < 2**63:
            return np.dtype(np.int64)
        if largest <= 2**53:
            return np.dtype(float)
    names = sorted({getattr(value, "name", type(value).__name__) for value in present})
    raise PickleError(f"it holds pickled Python objects ({', '.join(names[:4])})")


def as_json(value: object) -> Json:
    """`value` as JSON of bounded size, or `PickleError`."""
    budget = _MAX_JSON_BYTES

    def convert(item: object, depth: int) -> Json:
        nonlocal budget
        budget -= 16 + (len(item) if isinstance(item, bytes | str) else 0)
        if budget < 0 or depth > _MAX_DEPTH:
            raise PickleError("it is too large or too deeply nested")
        if isinstance(item, list | tuple):
            return [convert(member, depth + 1) for member in item]
        if isinstance(item, dict):
            return {str(convert(k, depth)): convert(v, depth + 1) for k, v in item.items()}
        if isinstance(item, bytes | str):
            raw = item.encode("utf-8", "backslashreplace") if isinstance(item, str) else item
            return raw.decode("utf-8", "backslashreplace")
        if isinstance(item, float) and not np.isfinite(item):
            return str(item)
        if not isinstance(item, _SCALARS) or (isinstance(item, int) and abs(item) >> 256):
            raise PickleError(f"it holds a {getattr(item, 'name', type(item).__name__)} object")
        return item

    return convert(value, 0)
