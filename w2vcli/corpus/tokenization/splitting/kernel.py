"""The loop of `split_after_separators`, compiled by `w2vcli.jit`."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from w2vcli.jit.build import disable_loop_unrolling
from w2vcli.jit.pointers import Bytes, Ints, Longs

_SPACE, _NEWLINE, _TAB = b" \n\t"
_BLOCK_BYTES = 64


@intrinsic
def copy_block(_: Any, source: Any, source_offset: Any, target: Any, target_offset: Any) -> Any:
    """Copy `_BLOCK_BYTES` bytes. Return bit masks of the spaces, and of the bytes up to `_NEWLINE`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), _BLOCK_BYTES)
        source_address, target_address = (
            builder.bitcast(builder.gep(pointer, [offset]), vector.as_pointer())
            for pointer, offset in (args[:2], args[2:])
        )
        builder.store(block := builder.load(source_address, align=1), target_address, align=1)
        masks = [
            builder.bitcast(builder.icmp_unsigned(comparison, block, vector([byte] * _BLOCK_BYTES)), ir.IntType(64))
            for comparison, byte in (("==", _SPACE), ("<=", _NEWLINE))
        ]
        return context.make_tuple(builder, signature.return_type, masks)

    return types.UniTuple(types.int64, 2)(source, types.intp, target, types.intp), emit


@disable_loop_unrolling
def find_fragments(
    text: Bytes, data: Bytes, offsets: Ints, fragment_count: Longs, text_length: int, is_serialized: int
) -> None:
    """Copy `text` to `data`, and write 0 and the offset after each of its separators to `offsets`."""
    offsets[0], count, position, end = 0, 1, 0, 0
    while position < text_length:
        if position + _BLOCK_BYTES < text_length:
            spaces, controls = copy_block(text, position, data, end)
            spaces &= ~controls & controls - 1  # those before the first control character
            while spaces:
                offsets[count] = end + trailing_zeros(spaces) + 1
                count, spaces = count + 1, spaces & spaces - 1
            if not controls:
                position, end = position + _BLOCK_BYTES, end + _BLOCK_BYTES
                continue
            position, end = position + trailing_zeros(controls), end + trailing_zeros(controls)
        byte, position = text[position], position + 1
        if _TAB <= byte <= _NEWLINE and not is_serialized:
            data[end], offsets[count] = _SPACE, end + 1
            count, end = count + 1, end + 1
        if byte != _TAB or is_serialized:
            data[end], offsets[count] = byte, end + 1
            count, end = count + (byte == _SPACE) + (byte == _NEWLINE), end + 1
    fragment_count[0] = count - 1
