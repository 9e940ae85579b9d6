"""One pass of a tile's Fourier transform, written out in LLVM's terms for each radix.

A butterfly works on as many lanes as one register holds. On all sixteen at once, a processor
with narrow vectors would spend most of its time moving values to the stack and back.
"""

import cmath
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

from echosight_runtime.acceleration.vector import LANES, check_run

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
REGISTER_LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4
_REGISTER = ir.VectorType(ir.FloatType(), REGISTER_LANES)
_PARTS, _INDEX = LANES // REGISTER_LANES, cgutils.intp_t
_TILE, _ROOTS = types.Array(types.float32, 3, "C"), types.Array(types.complex64, 1, "C")


@dataclass(frozen=True)
class _Complex:
    """Two registers. Arithmetic on them writes the instructions that do it."""

    builder: Any
    real: Any
    imag: Any

    def __add__(self, other: "_Complex") -> "_Complex":
        return self._each("fadd", other.real, other.imag)

    def __sub__(self, other: "_Complex") -> "_Complex":
        return self._each("fsub", other.real, other.imag)

    def __mul__(self, factor: Any) -> "_Complex":
        factor = _REGISTER(factor) if isinstance(factor, float) else factor
        return self._each("fmul", factor, factor)

    def times_i(self) -> "_Complex":
        return _Complex(self.builder, self.builder.fneg(self.imag), self.real)

    def _each(self, instruction: str, real: Any, imag: Any) -> "_Complex":
        write = getattr(self.builder, instruction)
        pairs = (self.real, real), (self.imag, imag)
        return _Complex(self.builder, *(write(*pair, flags=["contract"]) for pair in pairs))


def _dft(values: list[_Complex]) -> list[_Complex]:
    count, half = len(values), len(values) // 2
    if count % 2:
        return _odd_dft(values)
    even = _dft(values[::2])
    if half % 2:  # two and `half` share no factor, so they join without twiddles (Good and Thomas)
        odd = _dft((values[half:] + values[:half])[::2])
        pairs = list(zip(even, odd, strict=True)) * 2
        return [a - b if k % 2 else a + b for k, (a, b) in enumerate(pairs)]
    odd = [_turned(value, k / count) for k, value in enumerate(_dft(values[1::2]))]
    pairs = list(zip(even, odd, strict=True))
    return [a + b for a, b in pairs] + [a - b for a, b in pairs]


def _odd_dft(values: list[_Complex]) -> list[_Complex]:
    """Opposite bins share their sums of cosines and of sines."""
    count, upper = len(values), range(1, len(values) // 2 + 1)
    sums = [values[j] + values[-j] for j in upper]
    differences = [values[j] - values[-j] for j in upper]
    bins = [sum(sums, values[0])] * count
    for k in upper:
        roots = [cmath.exp(-2j * cmath.pi * j * k / count) for j in upper]
        cosines = sum((each * root.real for each, root in zip(sums, roots, strict=True)), values[0])
        first, *rest = (each * root.imag for each, root in zip(differences, roots, strict=True))
        sines = sum(rest, first).times_i()
        bins[k], bins[-k] = cosines + sines, cosines - sines
    return bins


def _turned(value: _Complex, cycles: float) -> _Complex:
    """Times exp(-2 pi i cycles)."""
    if cycles in (0, 0.25):
        return value.times_i() * -1.0 if cycles else value
    root = cmath.exp(-2j * cmath.pi * cycles)
    return value * root.real + (value * root.imag).times_i()


def _constant(builder: Any, number: Any) -> _Complex:
    """A complex number in every lane."""
    lanes, empty = ir.VectorType(ir.IntType(32), REGISTER_LANES)(None), _REGISTER(None)
    parts = cgutils.unpack_tuple(builder, number, 2)
    firsts = (builder.insert_element(empty, part, ir.IntType(32)(0)) for part in parts)
    return _Complex(builder, *(builder.shuffle_vector(first, empty, lanes) for first in firsts))


def _planes(context: Any, builder: Any, tile: Any, row: Any, part: Any) -> list[Any]:
    """The addresses of one register's share of a row: its real parts, and its imaginary ones."""
    check_run(context, builder, builder.mul(row, _INDEX(2 * LANES)), 2 * LANES, tile.nitems)
    first = builder.add(builder.mul(row, _INDEX(2 * _PARTS)), part)
    real = builder.gep(builder.bitcast(tile.data, _REGISTER.as_pointer()), [first])
    return [real, builder.gep(real, [_INDEX(_PARTS)])]


def _write_pass(context: Any, builder: Any, arguments: Any, radix: int, twiddled: bool) -> None:
    source, target = (context.make_array(_TILE)(context, builder, a) for a in arguments[:2])
    roots, stride = context.make_array(_ROOTS)(context, builder, arguments[2]), arguments[4]
    leap = builder.udiv(roots.nitems, _INDEX(radix))

    def root(index: Any) -> Any:
        return builder.load(builder.gep(roots.data, [index]))

    def times(index: Any, count: int) -> Any:
        return builder.mul(index, _INDEX(count))

    # An inverse transform is a forward one of the same inputs in the opposite order.
    sine = builder.extract_value(root(_INDEX(1)), 1)
    is_forward = builder.fcmp_ordered("<", sine, sine.type(0))
    offsets = [
        builder.select(is_forward, times(leap, k), times(leap, -k % radix)) for k in range(radix)
    ]
    with (
        cgutils.for_range_slice(builder, _INDEX(0), leap, stride) as (first, _),
        cgutils.for_range(builder, builder.add(first, stride), first) as (row, _),
        cgutils.for_range(builder, _INDEX(_PARTS)) as (part, _),
    ):
        inputs = (_planes(context, builder, source, builder.add(row, at), part) for at in offsets)
        values = [_Complex(builder, *(builder.load(p, align=4) for p in each)) for each in inputs]
        for k, value in enumerate(_dft(values)):
            if twiddled and k:
                twiddle = _constant(builder, root(times(first, k)))
                value = value * twiddle.real + (value * twiddle.imag).times_i()
            out = builder.add(builder.add(row, times(first, radix - 1)), times(stride, k))
            real, imag = _planes(context, builder, target, out, part)
            builder.store(value.real, real, align=4)
            builder.store(value.imag, imag, align=4)


def _passes(radices: tuple[int, ...], twiddled: bool) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for radix in radices:
            with builder.if_then(builder.icmp_signed("==", arguments[3], _INDEX(radix))):
                _write_pass(context, builder, arguments, radix, twiddled)

    return types.void(_TILE, _TILE, _ROOTS, types.intp, types.intp), generate


@intrinsic
def early_pass(typing: Any, source: Any, target: Any, roots: Any, radix: Any, stride: Any) -> Any:
    """Of Stockham's algorithm. `stride` is the product of the radices of the passes before."""
    return _passes((4, 8), twiddled=True)


@intrinsic
def last_pass(typing: Any, source: Any, target: Any, roots: Any, radix: Any, stride: Any) -> Any:
    """It needs no twiddles, and writes the rows that it reads, so it can be in place."""
    return _passes((4, 5, 6, 8, 10), twiddled=False)
