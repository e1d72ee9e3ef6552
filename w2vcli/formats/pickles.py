"""Parse a pickle as data. Nothing that it names is imported or called: an object becomes an inert `PickledObject`."""

import pickle
import re
import struct
from collections.abc import Callable
from typing import Any, BinaryIO, ClassVar

import numpy as np
from numpy.typing import NDArray

_ALLOWED_DTYPE = re.compile(r"[<>|=](f[248]|[iu][1248]|b1|[US]\d{1,6})")
_NUMPY_CORE = re.compile(r"^numpy\._?core\.\w+\.")


class PickledObject:
    """A global of the pickle, or the result of calling one. `name` is its dotted name."""

    __slots__ = ("arguments", "name", "state")

    def __init__(self, name: str, arguments: Any = None) -> None:
        self.name, self.arguments = name, arguments
        self.state: Any = None

    def __setitem__(self, key: Any, value: Any) -> None:
        """Discard an item of a dict subclass."""

    def append(self, item: Any) -> None:
        """Discard an item of a list subclass."""

    def get_attribute(self, name: str) -> Any:
        """Return the attribute `name`, or None. Python 2 wrote the names as bytes."""
        return self.state.get(name, self.state.get(name.encode())) if isinstance(self.state, dict) else None


def parse_pickle(stream: BinaryIO) -> Any:
    """Return the content of a pickle, with lists for tuples and bytes for Python 2's `str`.

    Raises:
        ValueError: The pickle is corrupt or truncated.
    """
    try:
        return _InertUnpickler(stream, encoding="bytes").load()
    except (
        pickle.UnpicklingError,
        struct.error,
        EOFError,
        LookupError,
        AttributeError,
        TypeError,
        OverflowError,
        MemoryError,  # from a corrupt length
    ) as error:
        raise ValueError("invalid pickle") from error


def to_array(value: Any) -> NDArray[Any]:
    """Return the read-only array that `value` describes. Raises ValueError unless it is an array of plain values."""
    match value:
        case PickledObject(name="numpy._reconstruct", state=[_, list(shape), dtype, is_fortran, bytes(data)]):
            order = "F" if is_fortran else "C"
        case PickledObject(name="numpy._frombuffer", arguments=[bytes(data), dtype, list(shape), ("C" | "F") as order]):
            pass
        case _:
            raise ValueError("not a NumPy array")
    if not all(type(size) is int and 0 <= size < 2**63 for size in shape):
        raise ValueError("invalid shape")
    return np.frombuffer(data, _to_dtype(dtype)).reshape(shape, order="F" if order == "F" else "C")


def _to_dtype(value: Any) -> np.dtype[Any]:
    match value:
        case PickledObject(
            name="numpy.dtype", arguments=[str() | bytes() as code, *_], state=[_, str() | bytes() as byte_order, *_]
        ):
            name = "".join(part.decode() if isinstance(part, bytes) else part for part in (byte_order, code))
            if _ALLOWED_DTYPE.fullmatch(name):
                return np.dtype(name)
    raise ValueError("unsupported dtype")


def _create_object(function: Any, arguments: Any) -> Any:
    """Return the value of a call on the allowlist, which covers bytes and NumPy scalars, or else an inert object."""
    match function.name, arguments:
        case "_codecs.encode", [str(text), "latin1"]:
            return text.encode("latin1")
        case "__builtin__.bytes" | "builtins.bytes", []:
            return b""
        case "numpy.scalar", [dtype, bytes(data)]:
            try:
                return np.frombuffer(data, _to_dtype(dtype)).item() if data else ""
            except ValueError, SystemError:  # the latter is NumPy's error for an invalid code point
                pass
    return PickledObject(function.name, arguments)


class _InertUnpickler(pickle._Unpickler):
    """Replaces every opcode that calls or modifies an object.

    It extends the Python unpickler, as the C one has no such hooks and allocates gigabytes for a corrupt memo index.
    Tuples become lists, since hashing a deeply nested tuple overflows the C stack.
    """

    stack: list[Any]
    read: Callable[[int], bytes]
    pop_mark: Callable[[], list[Any]]

    def find_class(self, module: str, name: str) -> PickledObject:
        return PickledObject(_NUMPY_CORE.sub("numpy.", f"{module}.{name}"))

    def _load_call(self) -> None:
        arguments = self.stack.pop()
        self.stack[-1] = _create_object(self.stack[-1], arguments)

    def _load_call_with_keywords(self) -> None:
        self.stack.pop()
        self._load_call()

    def _instantiate(self, function: Any, arguments: Any) -> None:  # the base class calls it for INST and OBJ
        self.stack.append(_create_object(function, arguments))

    def _load_state(self) -> None:
        state = self.stack.pop()
        self.stack[-1].state = state

    def _load_tuple(self, length: int | None = None) -> None:
        items = self.pop_mark() if length is None else [self.stack.pop() for _ in range(length)][::-1]
        self.stack.append(items)

    def _load_bytearray(self) -> None:
        self.stack.append(self.read(*struct.unpack("<Q", self.read(8))))

    def _reject_opcode(self) -> None:
        raise pickle.UnpicklingError("unsupported opcode")

    dispatch: ClassVar[dict[int, Any]] = pickle._Unpickler.dispatch | {
        pickle.REDUCE[0]: _load_call,
        pickle.NEWOBJ[0]: _load_call,
        pickle.NEWOBJ_EX[0]: _load_call_with_keywords,
        pickle.BUILD[0]: _load_state,
        pickle.TUPLE[0]: _load_tuple,
        pickle.TUPLE1[0]: lambda self: self._load_tuple(1),
        pickle.TUPLE2[0]: lambda self: self._load_tuple(2),
        pickle.TUPLE3[0]: lambda self: self._load_tuple(3),
        pickle.BYTEARRAY8[0]: _load_bytearray,
        pickle.READONLY_BUFFER[0]: lambda self: None,
        **dict.fromkeys(pickle.EXT1 + pickle.EXT2 + pickle.EXT4, _reject_opcode),
    }
