"""Sixteen float32 values as one number, for use inside kernels.

Numba vectorises long loops only. A phase search is made of short ones, which run about four
times as fast with explicit vectors. LLVM lowers these to whatever the processor has.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numba.np.arrayobj import populate_array

from echosight_runtime.acceleration.compiled import inner_no_alloc

Vector: TypeAlias = Any
LANES = 16
FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)
_REALS = (types.Float, types.Integer)


class VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Vector")


VECTOR = VectorType()


@register_model(VectorType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, FLOATS)


def check_run(context: Any, builder: Any, start: Any, count: int, size: Any) -> None:
    """Under NUMBA_BOUNDSCHECK=1, raise unless `count` items from `start` lie within `size`."""
    if context.enable_boundscheck:
        for index in (start, builder.add(start, start.type(count - 1))):
            cgutils.do_boundscheck(context, builder, index, size)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    offset = context.cast(builder, arguments[1], signature.args[1], types.intp)
    check_run(context, builder, offset, LANES, array.nitems)
    return builder.bitcast(builder.gep(array.data, [offset]), FLOATS.as_pointer())


def as_vector(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == VECTOR:
        return value
    scalar = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(FLOATS(None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


def _is_plain(array: Any) -> bool:
    return array.dtype == types.float32 and array.layout == "C"


def _shuffled(builder: Any, first: Any, second: Any, lanes: Iterable[int]) -> Any:
    return builder.shuffle_vector(first, second, _INTEGERS(list(lanes)))


def transposed(builder: Any, vectors: list[Any]) -> list[Any]:
    """By perfect shuffles. With fewer vectors than lanes, neighbouring lanes move as one item."""
    count, item = len(vectors), LANES // len(vectors)
    zipped = [
        lane // (2 * item) * item + lane % item + lane // item % 2 * LANES
        for lane in range(2 * LANES)
    ]
    for _ in range(count.bit_length() - 1):
        vectors = [
            _shuffled(builder, vectors[index], vectors[index + count // 2], half)
            for index in range(count // 2)
            for half in (zipped[:LANES], zipped[LANES:])
        ]
    return vectors


def _rotated(builder: Any, value: Any, places: int) -> Any:
    return _shuffled(builder, value, value, ((lane + places) % LANES for lane in range(LANES)))


@intrinsic
def zeros(typing: Any, shape: Any, dtype: Any) -> Any:
    """As np.zeros, but aligned so that no vector straddles two cache lines."""
    kinds = shape if isinstance(shape, types.BaseTuple) else [shape]
    array_type = types.Array(dtype.dtype, len(kinds), "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        given = cgutils.unpack_tuple(builder, arguments[0]) if kinds is shape else arguments[:1]
        sides = [
            context.cast(builder, *pair, types.intp) for pair in zip(given, kinds, strict=True)
        ]
        item = context.get_data_type(array_type.dtype)
        steps = [context.get_constant(types.intp, context.get_abi_sizeof(item))]
        for side in reversed(sides):
            steps.insert(0, builder.mul(steps[0], side))
        memory = context.nrt.meminfo_alloc_aligned(builder, steps[0], 4 * LANES)
        data = context.nrt.meminfo_data(builder, memory)
        cgutils.memset(builder, data, steps[0], 0)
        array = context.make_array(array_type)(context, builder)
        data = builder.bitcast(data, item.as_pointer())
        return populate_array(array, data, sides, steps[1:], steps[-1], memory)._getvalue()

    return array_type(shape, dtype), generate


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    """The sixteen values from a flat offset in a contiguous float32 array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return (VECTOR(array, offset), generate) if _is_plain(array) else None


@intrinsic
def store(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return (types.void(array, offset, value), generate) if _is_plain(array) else None


@intrinsic
def spread(typing: Any, scalar: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return as_vector(context, builder, arguments[0], signature.args[0])

    return VECTOR(scalar), generate


@intrinsic
def lane_of(typing: Any, vector: Any, lane: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_element(*arguments)

    return types.float32(vector, types.intp), generate


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value, width = arguments[0], LANES
        while (width := width // 2) > 0:
            value = builder.fadd(value, _rotated(builder, value, width))
        return builder.extract_element(value, ir.IntType(32)(0))

    return types.float32(vector), generate


@intrinsic
def split(typing: Any, vector: Any) -> Any:
    """The mantissas, in [1, 2), and binary exponents of positive values."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[0], _INTEGERS)
        exponent = builder.sub(builder.lshr(bits, _INTEGERS(23)), _INTEGERS(127))
        mantissa = builder.or_(builder.and_(bits, _INTEGERS(2**23 - 1)), _INTEGERS(127 << 23))
        parts = [builder.bitcast(mantissa, FLOATS), builder.sitofp(exponent, FLOATS)]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(VECTOR, 2)(vector), generate


@inner_no_alloc
def logarithm(values: Vector) -> Vector:
    """The natural logarithm of positive values, to within 0.00003."""
    mantissa, exponent = split(values)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    return exponent * 0.69314718 + ratio * (2.0 + square * (0.6656 + square * 0.4435))


@intrinsic
def beside(typing: Any, vector: Any) -> Any:
    """The sum of the two neighbours of each lane. The first and last lanes are neighbours."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fadd(*(_rotated(builder, arguments[0], places) for places in (1, -1)))

    return VECTOR(vector), generate


@intrinsic
def square_root(typing: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(FLOATS, [FLOATS])
        root = cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{LANES}f32")
        return builder.call(root, arguments)

    return VECTOR(vector), generate


@intrinsic
def where_above(typing: Any, value: Any, bound: Any, then: Any, otherwise: Any) -> Any:
    """As np.where(value > bound, then, otherwise)."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = _as_vectors(context, builder, signature, arguments)
        return builder.select(builder.fcmp_ordered(">", *operands[:2]), *operands[2:])

    return VECTOR(value, bound, then, otherwise), generate


def _as_vectors(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    pairs = zip(arguments, signature.args, strict=True)
    return [as_vector(context, builder, value, kind) for value, kind in pairs]


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = _as_vectors(context, builder, signature, arguments)
        return getattr(builder, instruction)(*operands, flags=["contract"])

    def result(left: Any, right: Any) -> Any:
        real = all(kind == VECTOR or isinstance(kind, _REALS) for kind in (left, right))
        return VECTOR if real and VECTOR in (left, right) else None

    type_callable(operation)(lambda context: result)
    lower_builtin(operation, VectorType, VectorType)(generate)
    lower_builtin(operation, VectorType, types.Number)(generate)
    lower_builtin(operation, types.Number, VectorType)(generate)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
