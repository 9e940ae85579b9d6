"""Copying a square of complex pixels out of an image that lies in memory by columns."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.extending import intrinsic

from echosight_runtime.acceleration.vector import FLOATS, LANES, as_vector, check_run, transposed

SQUARE_PX = LANES // 2
_TARGET = types.Array(types.complex64, 2, "C")


@intrinsic
def copy_square(typing: Any, source: Any, top: Any, left: Any, gain: Any, target: Any) -> Any:
    """Write the square at (top, left), times `gain`, to the same place in `target`.

    Each of the source's columns must be contiguous, forwards or backwards.
    """
    if source.dtype != types.complex64 or target != _TARGET:
        raise TypingError(f"expected complex64 images, not {source} and {target}")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source, top, left, gain, target = arguments
        source = context.make_array(signature.args[0])(context, builder, source)
        target = context.make_array(_TARGET)(context, builder, target)

        def address(image: Any, row: Any, column: Any) -> Any:
            shape, steps = (cgutils.unpack_tuple(builder, a) for a in (image.shape, image.strides))
            for start, side in zip((top, left), shape, strict=True):
                check_run(context, builder, start, SQUARE_PX, side)
            offset = builder.add(builder.mul(row, steps[0]), builder.mul(column, steps[1]))
            return cgutils.pointer_add(builder, image.data, offset, FLOATS.as_pointer())

        offsets = [top.type(offset) for offset in range(SQUARE_PX)]
        backwards = cgutils.is_neg_int(builder, builder.extract_value(source.strides, 0))
        in_memory = zip(offsets[::-1], offsets, strict=True)
        rows = [builder.add(top, builder.select(backwards, *pair)) for pair in in_memory]
        columns = (address(source, rows[0], builder.add(left, offset)) for offset in offsets)
        lines = transposed(builder, [builder.load(column, align=4) for column in columns])
        gain = as_vector(context, builder, gain, types.float32)
        for line, row in zip(lines, rows, strict=True):
            builder.store(builder.fmul(line, gain), address(target, row, left), align=4)

    return types.void(source, types.intp, types.intp, types.float32, _TARGET), generate
