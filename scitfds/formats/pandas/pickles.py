"""Reading pickles as data. Nothing that a pickle names is imported or called."""

import codecs
import contextlib
import dataclasses
import io
import pickletools
import re
from collections.abc import Iterator

import numpy as np

from scitfds.support.types import Json

_MAX_DEPTH = 16
_MAX_JSON_BYTES = 256 << 10
_OPCODES = {opcode.code.encode("latin-1"): opcode for opcode in pickletools.opcodes}
_LITERAL = re.compile(r"(SHORT_)?(BIN)?(INT|LONG|FLOAT|STRING|UNICODE|BYTES|BYTEARRAY)[1248]?")
_LITERALS = {op.name for op in pickletools.opcodes if _LITERAL.fullmatch(op.name)}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_SCALARS = (str, bytes, int, float, type(None))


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
    machine = _Machine()
    try:
        for name, argument in _operations(data):
            machine.step(name, argument)
        return machine.stack.pop()
    except PickleError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
        raise PickleError("its pickle is damaged") from error


def _operations(data: bytes) -> Iterator[tuple[str, object]]:
    """Like `pickletools.genops`, which fails on Python 2 strings that are not ASCII."""
    stream = io.BytesIO(data)
    while (opcode := _OPCODES[stream.read(1)]).name != "STOP":
        if opcode.name == "STRING":
            raw = codecs.escape_decode(stream.readline()[1:-2])[0]
            yield opcode.name, raw.decode("utf-8", "surrogateescape")
        elif opcode.arg is None:
            yield opcode.name, None
        elif opcode.name.endswith("BINSTRING"):
            raw = opcode.arg.reader(stream).encode("latin-1")
            yield opcode.name, raw.decode("utf-8", "surrogateescape")
        else:
            yield opcode.name, opcode.arg.reader(stream)


class _Machine:
    def __init__(self) -> None:
        self.stack: list = []  # unchecked: `loads` turns any mismatch into its error
        self.outer: list[list[object]] = []
        self.memo: dict[object, object] = {}

    def step(self, name: str, argument: object) -> None:
        stack = self.stack
        if name in _LITERALS:
            stack.append(argument)
        elif name == "MEMOIZE" or name.endswith("PUT"):
            self.memo[len(self.memo) if argument is None else argument] = stack[-1]
        elif name.endswith("GET"):
            stack.append(self.memo[argument])
        elif name in _CONSTANTS:
            stack.append(_CONSTANTS[name])
        elif name == "MARK":
            self.outer.append(stack)
            self.stack = []
        elif name in ("LIST", "TUPLE", "DICT", "APPENDS", "SETITEMS"):
            self.stack = self.outer.pop()
            self._collect(name, stack)
        elif name in ("EMPTY_LIST", "EMPTY_DICT"):
            self._collect(name.removeprefix("EMPTY_"), [])
        elif name in ("TUPLE1", "TUPLE2", "TUPLE3"):
            self._collect("TUPLE", self._pop(int(name[-1])))
        elif name in ("APPEND", "SETITEM"):
            self._collect(f"{name}S", self._pop(1 if name == "APPEND" else 2))
        elif name not in ("PROTO", "FRAME"):
            self._refer(name, argument)

    def _pop(self, count: int) -> list:
        return [self.stack.pop() for _ in range(count)][::-1]

    def _collect(self, name: str, items: list[object]) -> None:
        if name in ("LIST", "TUPLE"):
            self.stack.append(items if name == "LIST" else tuple(items))
        elif name == "APPENDS":
            self.stack[-1].extend(items)
        else:
            # Hashing nested tuples can take for ever, or overflow the C stack.
            if not all(isinstance(key, _SCALARS) for key in items[::2]):
                raise PickleError("its pickle has a dict whose keys are not plain")
            if name == "DICT":
                self.stack.append({})
            self.stack[-1].update(zip(items[::2], items[1::2], strict=True))

    def _refer(self, name: str, argument: object) -> None:
        if name == "GLOBAL":
            self.stack.append(Opaque(str(argument).rpartition(" ")[2]))
        elif name == "STACK_GLOBAL":
            self.stack.append(Opaque(self._pop(2)[1].strip()))
        elif name in ("REDUCE", "NEWOBJ"):
            function, args = self._pop(2)
            if type(args) is not tuple:
                raise TypeError
            self.stack.append(_result(function.name, args))
        elif name == "BUILD":
            state = self.stack.pop()
            self.stack[-1].state = state
        else:
            raise PickleError(f"its pickle uses {name}, which plain data does not need")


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
