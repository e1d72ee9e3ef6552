"""float32 vectors and raw pointers for Numba, in generic LLVM IR that lowers to SSE, AVX2, AVX-512 or NEON.

A vector wider than a register spans several registers. A quad is four consecutive lanes. No bounds are checked.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from w2vcli.jit.target import LANES

type Vector = Any  # it exists only inside compiled code

_F32, _I32 = ir.FloatType(), ir.IntType(32)
_FLOATS = types.CPointer(types.float32)


class _Vector(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes, self.ir = lanes, ir.VectorType(_F32, lanes)
        super().__init__(f"float32x{lanes}")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, vector.ir)


def _emit_call(builder: Any, name: str, return_type: Any, *args: Any, flags: Sequence[str] = ()) -> Any:
    function_type = ir.FunctionType(return_type, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), args, fastmath=flags)


def _emit_fma(builder: Any, x: Any, y: Any, z: Any) -> Any:
    return _emit_call(builder, f"llvm.fmuladd.v{x.type.count}f32", x.type, x, y, z)


def _emit_shuffle(builder: Any, x: Any, y: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(x, y, ir.Constant(ir.VectorType(_I32, len(lanes)), list(lanes)))


def _emit_address(builder: Any, pointer: Any, offset: Any, pointee: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [offset]), pointee.as_pointer())


def _make_constant_like(like: Any, value: float) -> Any:
    return ir.Constant(like.type, [value] * like.type.count)


def _get_int_vector_type(like: Any) -> Any:
    return ir.VectorType(_I32, like.type.count)


def _emit_polynomial(builder: Any, x: Any, coefficients: Sequence[float]) -> Any:
    """Evaluate a polynomial by Horner's rule. `coefficients` start at the highest degree."""
    value = _make_constant_like(x, coefficients[0])
    for coefficient in coefficients[1:]:
        value = _emit_fma(builder, value, x, _make_constant_like(x, coefficient))
    return value


def _emit_partial_sum(builder: Any, x: Any, lanes: int) -> Any:
    """Add the two halves of `x` repeatedly, until `lanes` lanes remain."""
    while (count := x.type.count) > lanes:
        x = builder.fadd(
            _emit_shuffle(builder, x, x, range(count // 2)), _emit_shuffle(builder, x, x, range(count // 2, count))
        )
    return x


@intrinsic(prefer_literal=True)
def load(_: Any, lanes: Any, pointer: Any, offset: Any) -> Any:
    """Load `lanes` floats from `pointer + offset`. `lanes` must be a compile-time constant."""
    vector = _Vector(lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_emit_address(builder, args[1], args[2], vector.ir), align=4)

    return vector(lanes, _FLOATS, types.intp), emit


@intrinsic(prefer_literal=True)
def splat(_: Any, lanes: Any, value: Any) -> Any:
    """Return a vector with `value` in every lane. `lanes` must be a compile-time constant."""
    vector = _Vector(lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(ir.Constant(vector.ir, None), args[1], _I32(0))
        return _emit_shuffle(builder, first, first, [0] * vector.lanes)

    return vector(lanes, types.float32), emit


@intrinsic
def broadcast_quad(_: Any, quad: Any) -> Any:
    """Repeat `quad` to fill a register: `abcd` gives `abcd abcd ...`."""
    return _Vector(LANES)(quad), lambda context, builder, signature, args: _emit_shuffle(
        builder, args[0], args[0], [0, 1, 2, 3] * (LANES // 4)
    )


@intrinsic
def load_expanded(_: Any, pointer: Any, offset: Any) -> Any:
    """Load `LANES // 4` floats and expand each to a quad: `ab` gives `aaaa bbbb`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = builder.load(_emit_address(builder, args[0], args[1], ir.VectorType(_F32, LANES // 4)), align=4)
        return _emit_shuffle(builder, values, values, [lane // 4 for lane in range(LANES)])

    return _Vector(LANES)(_FLOATS, types.intp), emit


@intrinsic
def sum_quads(_: Any, x: Any) -> Any:
    """Return the element-wise sum of the quads of `x`, as one quad."""
    return _Vector(4)(x), lambda context, builder, signature, args: _emit_partial_sum(builder, args[0], 4)


@intrinsic
def sum_within_quads(_: Any, x: Any) -> Any:
    """Replace each lane of `x` with the sum of its quad."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (sums,) = args
        for partner in 1, 2:
            sums = builder.fadd(sums, _emit_shuffle(builder, sums, sums, [lane ^ partner for lane in range(x.lanes)]))
        return sums

    return x(x), emit


@intrinsic
def minimum(_: Any, x: Any, y: Any) -> Any:
    """Return the element-wise minimum. A NaN in `x` propagates."""
    return x(x, x), lambda context, builder, signature, args: builder.select(
        builder.fcmp_ordered(">", *args), args[1], args[0]
    )


@intrinsic
def contains_int32(_: Any, pointer: Any, offset: Any, value: Any) -> Any:
    """Return whether `value` is among the `LANES` int32 values at `pointer + offset`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = builder.load(_emit_address(builder, args[0], args[1], ir.VectorType(_I32, LANES)), align=4)
        first = builder.insert_element(values, args[2], _I32(0))
        equal = builder.bitcast(
            builder.icmp_signed("==", values, _emit_shuffle(builder, first, first, [0] * LANES)), ir.IntType(LANES)
        )
        return builder.icmp_unsigned("!=", equal, equal.type(0))

    return types.boolean(pointer, types.intp, types.int32), emit


@intrinsic
def get_lane_indices(_: Any) -> Any:
    """Return the quad (0, 1, 2, 3)."""
    quad = _Vector(4)
    return quad(), lambda context, builder, signature, args: ir.Constant(quad.ir, [0.0, 1.0, 2.0, 3.0])


@intrinsic
def store(_: Any, pointer: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _emit_address(builder, args[0], args[1], value.ir), align=4)

    return types.void(_FLOATS, types.intp, value), emit


@intrinsic
def load_uint64(_: Any, pointer: Any) -> Any:
    """Load a little-endian uint64 from an unaligned address."""
    int64_type = ir.IntType(64)
    return types.uint64(pointer), lambda context, builder, signature, args: builder.load(
        _emit_address(builder, args[0], _I32(0), int64_type), align=1
    )


@intrinsic
def offset_pointer(_: Any, pointer: Any, offset: Any) -> Any:
    """Return `pointer + offset`, with `offset` in elements."""
    return pointer(pointer, types.intp), lambda context, builder, signature, args: builder.gep(args[0], [args[1]])


@intrinsic
def select_branchless(_: Any, condition: Any, x: Any, y: Any) -> Any:
    """`x if condition else y`, without a branch to mispredict."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        choice = builder.select(*args)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return x(types.boolean, x, x), emit


def _make_prefetch_emitter(is_write: bool) -> Callable[..., None]:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _emit_address(builder, args[0], args[1], ir.IntType(8))
        _emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _I32(int(is_write)), _I32(3), _I32(1))

    return emit


@intrinsic
def prefetch_line(_: Any, pointer: Any, offset: Any) -> Any:
    """Prefetch the cache line at `pointer + offset` for writing."""
    return types.void(pointer, types.intp), _make_prefetch_emitter(is_write=True)


@intrinsic
def prefetch_for_reading(_: Any, pointer: Any, offset: Any) -> Any:
    """Unlike `prefetch_line`, this leaves the cache line shared between cores, and accepts a read-only page."""
    return types.void(pointer, types.intp), _make_prefetch_emitter(is_write=False)


@intrinsic
def fma(_: Any, x: Any, y: Any, z: Any) -> Any:
    return x(x, x, x), lambda context, builder, signature, args: _emit_fma(builder, *args)


@intrinsic
def add_pair_products(_: Any, x: Any, y: Any, sums: Any) -> Any:
    """Multiply the int16 pairs in each lane of `x` and `y`, and add both products to the int32 in `sums` (pmaddwd)."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        narrow, wide = (ir.VectorType(ir.IntType(bits), 2 * x.lanes) for bits in (16, 32))
        products = builder.mul(*(builder.sext(builder.bitcast(pairs, narrow), wide) for pairs in args[:2]))
        even, odd = (_emit_shuffle(builder, products, products, range(first, 2 * x.lanes, 2)) for first in (0, 1))
        return builder.bitcast(builder.add(builder.add(even, odd), builder.bitcast(args[2], even.type)), x.ir)

    return x(x, x, x), emit


@intrinsic
def convert_from_int32(_: Any, x: Any) -> Any:
    """Convert lanes that hold int32 bit patterns to float32."""
    return x(x), lambda context, builder, signature, args: builder.sitofp(
        builder.bitcast(args[0], _get_int_vector_type(args[0])), x.ir
    )


@intrinsic
def sum_lanes(_: Any, x: Any) -> Any:
    return types.float32(x), lambda context, builder, signature, args: builder.extract_element(
        _emit_partial_sum(builder, args[0], 1), _I32(0)
    )


@intrinsic
def store_lane_sums(_: Any, pointer: Any, offset: Any, w: Any, x: Any, y: Any, z: Any) -> Any:
    """Store the horizontal sums of `w`, `x`, `y` and `z` as four floats at `pointer + offset`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def add_interleaved(x: Any, y: Any, pattern: Sequence[int]) -> Any:
            lanes = [quad + lane for quad in range(0, w.lanes, 4) for lane in pattern]
            return builder.fadd(
                _emit_shuffle(builder, x, y, lanes), _emit_shuffle(builder, x, y, [lane + 2 for lane in lanes])
            )

        # Interleave and add, because horizontal-add instructions are slow.
        single_pattern, pair_pattern = (0, w.lanes, 1, w.lanes + 1), (0, 1, w.lanes, w.lanes + 1)
        sums = _emit_partial_sum(
            builder,
            add_interleaved(
                add_interleaved(args[2], args[3], single_pattern),
                add_interleaved(args[4], args[5], single_pattern),
                pair_pattern,
            ),
            4,
        )
        builder.store(sums, _emit_address(builder, args[0], args[1], sums.type), align=4)

    return types.void(_FLOATS, types.intp, w, w, w, w), emit


@intrinsic
def exp(_: Any, x: Any) -> Any:
    """Return e**x for `x` clamped to [-30, 30], with a relative error under 1e-5. NaN is treated as 30."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        x = args[0]
        for comparison, bound in ("<", 30.0), (">", -30.0):
            x = builder.select(
                builder.fcmp_ordered(comparison, x, _make_constant_like(x, bound)), x, _make_constant_like(x, bound)
            )
        power = _emit_fma(
            builder, x, _make_constant_like(x, 1.4426950408889634), _make_constant_like(x, 127.0)
        )  # base-2 exponent, with the float32 bias
        exponent = builder.fptosi(power, _get_int_vector_type(x))
        fraction = builder.fsub(power, builder.sitofp(exponent, x.type))
        series = _emit_polynomial(builder, fraction, (0.01342661, 0.05224247, 0.24128021, 0.69304484, 1.0))
        return builder.fmul(series, builder.bitcast(builder.shl(exponent, _make_constant_like(exponent, 23)), x.type))

    return x(x), emit


@intrinsic
def log(_: Any, x: Any) -> Any:
    """Return the natural logarithm of a positive `x`, within 1e-4, which suffices for reporting the loss."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        x = args[0]
        bits = builder.bitcast(x, _get_int_vector_type(x))
        exponent = builder.sitofp(
            builder.sub(builder.lshr(bits, _make_constant_like(bits, 23)), _make_constant_like(bits, 127)), x.type
        )
        mantissa = builder.bitcast(
            builder.or_(builder.and_(bits, _make_constant_like(bits, 2**23 - 1)), _make_constant_like(bits, 127 << 23)),
            x.type,
        )
        series = _emit_polynomial(
            builder,
            builder.fsub(mantissa, _make_constant_like(x, 1.0)),
            (-0.0582768, 0.2256892, -0.4713016, 0.9971149, 0.0),
        )
        return _emit_fma(builder, exponent, _make_constant_like(x, 0.6931471805599453), series)

    return x(x), emit


def _define_operator(symbol: Any, emit: Callable[..., Any]) -> None:
    type_callable(symbol)(lambda _: lambda x, y: x if isinstance(x, _Vector) and x == y else None)
    lower_builtin(symbol, _Vector, _Vector)(lambda context, builder, signature, args: emit(builder, *args))


def _make_comparison_emitter(symbol: str) -> Callable[..., Any]:
    return lambda builder, x, y: builder.select(
        builder.fcmp_ordered(symbol, x, y), _make_constant_like(x, 1.0), _make_constant_like(x, 0.0)
    )


_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
_define_operator(operator.truediv, ir.IRBuilder.fdiv)
_define_operator(operator.eq, _make_comparison_emitter("=="))  # comparisons give 1 or 0 in each lane
_define_operator(operator.lt, _make_comparison_emitter("<"))
