"""Sixteen range lines side by side, and a row of them as one complex number inside kernels.

A `Tile` is float32, (azimuth, 2, 16): real parts, and then imaginary ones. A row has `.real` and
`.imag` vectors, adds to other rows, and multiplies by rows, vectors and scalars on its right.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.extending import (
    intrinsic,
    lower_builtin,
    make_attribute_wrapper,
    models,
    register_model,
    type_callable,
)

from echosight_runtime.acceleration.vector import (
    FLOATS,
    LANES,
    VECTOR,
    as_vector,
    check_run,
    transposed,
)
from echosight_runtime.arrays import FloatArray

Tile: TypeAlias = FloatArray
RUN = LANES // 2
"""How many pixels of each line `gather` and `scatter` move."""

_TILE = types.Array(types.float32, 3, "C")
_IMAGE = types.Array(types.complex64, 2, "C")
_FUSED = ["contract"]


class RowType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Row")


_ROW = RowType()


@register_model(RowType)
class _Model(models.StructModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, [("real", VECTOR), ("imag", VECTOR)])


make_attribute_wrapper(RowType, "real", "real")
make_attribute_wrapper(RowType, "imag", "imag")


def _row(builder: Any, real: Any, imag: Any) -> Any:
    return cgutils.make_anonymous_struct(builder, [real, imag])


def _parts(builder: Any, row: Any) -> list[Any]:
    return cgutils.unpack_tuple(builder, row, 2)


def _planes(context: Any, builder: Any, tile: Any, row: Any, count: int = 2) -> list[Any]:
    """The addresses of consecutive vectors, from the real part of a row."""
    tile = context.make_array(_TILE)(context, builder, tile)
    check_run(context, builder, builder.mul(row, row.type(2 * LANES)), count * LANES, tile.nitems)
    first = builder.gep(builder.bitcast(tile.data, FLOATS.as_pointer()), [builder.add(row, row)])
    return [builder.gep(first, [row.type(plane)]) for plane in range(count)]


@intrinsic
def read(typing: Any, tile: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        planes = _planes(context, builder, *arguments)
        return _row(builder, *(builder.load(plane, align=4) for plane in planes))

    return _ROW(_TILE, types.intp), generate


@intrinsic
def write(typing: Any, tile: Any, row: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        planes = _planes(context, builder, *arguments[:2])
        for part, plane in zip(_parts(builder, arguments[2]), planes, strict=True):
            builder.store(part, plane, align=4)

    return types.void(_TILE, types.intp, _ROW), generate


@intrinsic
def conjugate(typing: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        real, imag = _parts(builder, arguments[0])
        return _row(builder, real, builder.fneg(imag))

    return _ROW(_ROW), generate


@intrinsic
def times_i(typing: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        real, imag = _parts(builder, arguments[0])
        return _row(builder, builder.fneg(imag), real)

    return _ROW(_ROW), generate


@intrinsic
def power(typing: Any, value: Any) -> Any:
    """The squared magnitudes, as a vector."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        squares = (builder.fmul(part, part, flags=_FUSED) for part in _parts(builder, arguments[0]))
        return builder.fadd(*squares, flags=_FUSED)

    return VECTOR(_ROW), generate


def _runs(context: Any, builder: Any, image: Any, lines: Any, column: Any) -> list[Any]:
    """The address of `column` in each of the image's `lines`."""
    image = context.make_array(_IMAGE)(context, builder, image)
    lines = context.make_array(types.intp[::1])(context, builder, lines).data
    height, width = cgutils.unpack_tuple(builder, image.shape)
    rows = [builder.load(builder.gep(lines, [column.type(lane)])) for lane in range(LANES)]
    check_run(context, builder, column, RUN, width)
    for row in rows:
        check_run(context, builder, row, 1, height)
    offsets = (builder.add(builder.mul(row, width), column) for row in rows)
    return [builder.bitcast(builder.gep(image.data, [at]), FLOATS.as_pointer()) for at in offsets]


def _moving(image: Any) -> Any:
    """numba would pass off a strided image as contiguous, and the addresses would be wild."""
    if image.copy(readonly=False) != _IMAGE:
        raise TypingError(f"expected a contiguous complex64 image, not {image}")
    return types.void(image, types.intp[::1], types.intp, _TILE, types.intp)


def _transpose(builder: Any, sources: list[Any], targets: list[Any]) -> None:
    vectors = transposed(builder, [builder.load(source, align=4) for source in sources])
    for vector, target in zip(vectors, targets, strict=True):
        builder.store(vector, target, align=4)


@intrinsic
def gather(typing: Any, image: Any, lines: Any, column: Any, tile: Any, row: Any) -> Any:
    """Copy image[lines, column : column + RUN] to the rows of a tile from `row`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        runs = _runs(context, builder, *arguments[:3])
        _transpose(builder, runs, _planes(context, builder, arguments[3], arguments[4], LANES))

    return _moving(image), generate


@intrinsic
def scatter(typing: Any, image: Any, lines: Any, column: Any, tile: Any, row: Any) -> Any:
    """The reverse of `gather`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        runs = _runs(context, builder, *arguments[:3])
        _transpose(builder, _planes(context, builder, arguments[3], arguments[4], LANES), runs)

    return _moving(image), generate


def _define_sum(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    @type_callable(operation)
    def _(context: Any) -> Any:
        return lambda left, right: _ROW if left == right == _ROW else None

    @lower_builtin(operation, RowType, RowType)
    def _(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(*(_parts(builder, row) for row in arguments), strict=True)
        return _row(builder, *(getattr(builder, instruction)(*p, flags=_FUSED) for p in pairs))


_define_sum(operator.add, "fadd")
_define_sum(operator.sub, "fsub")


@type_callable(operator.mul)
def _product_type(context: Any) -> Any:
    return lambda left, right: _ROW if left == _ROW else None


@lower_builtin(operator.mul, RowType, types.Any)
def _product(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    def times(left: Any, right: Any) -> Any:
        return builder.fmul(left, right, flags=_FUSED)

    (real, imag), factor, kind = _parts(builder, arguments[0]), arguments[1], signature.args[1]
    if not isinstance(kind, RowType | types.Complex):
        factor = as_vector(context, builder, factor, kind)
        return _row(builder, times(real, factor), times(imag, factor))
    part_kind = VECTOR if kind == _ROW else kind.underlying_float
    cos, sin = (as_vector(context, builder, part, part_kind) for part in _parts(builder, factor))
    return _row(
        builder,
        builder.fsub(times(real, cos), times(imag, sin), flags=_FUSED),
        builder.fadd(times(real, sin), times(imag, cos), flags=_FUSED),
    )
