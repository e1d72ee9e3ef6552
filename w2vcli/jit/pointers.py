"""Pointer annotations for kernels. Python owns the arrays; compiled code gets raw pointers and checks no bounds."""

from typing import Annotated, Any

Floats = Annotated[Any, "float32"]
Doubles = Annotated[Any, "float64"]
Bytes = Annotated[Any, "uint8"]
Ints = Annotated[Any, "int32"]
Unsigned = Annotated[Any, "uint32"]
Longs = Annotated[Any, "int64"]
RowPointers = Annotated[Any, Floats]
"""A pointer to row pointers. Likewise, `Annotated[Any, Struct]` points to a NamedTuple of eight-byte fields."""
