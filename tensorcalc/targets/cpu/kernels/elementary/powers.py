"""Powers, the cube root and hypot."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from tensorcalc.targets.cpu.kernels.builder import Operand
from tensorcalc.targets.cpu.kernels.complexes import from_registers, operands, registers
from tensorcalc.targets.cpu.kernels.elementary.exponentials import exp_of_sum
from tensorcalc.targets.cpu.kernels.elementary.floats import (
    bits_of,
    exact_product,
    flipped,
    layout_of,
    patched,
    polynomial,
)
from tensorcalc.targets.cpu.kernels.elementary.libraries import from_library
from tensorcalc.targets.cpu.kernels.elementary.logarithms import log_in_two_parts
from tensorcalc.targets.cpu.kernels.vectors import Like, Vector, common_shape
from tensorcalc.targets.cpu.machine_code import has_fma


def _is_odd(whole: Vector) -> Vector:
    half = whole * 0.5
    return half != half.intrinsic("floor")


def power(x: Vector, exponent: Like) -> Vector:
    y, layout = x.like(exponent), layout_of(x)
    if not has_fma():
        return from_library("pow", x, y)
    # The exponential magnifies the logarithm's error hundreds of times, so that is kept in two parts.
    head, rest = log_in_two_parts(abs(x))
    product, error = exact_product(y, head)
    size = exp_of_sum(product, y.fma(rest, error))
    is_normal = abs(product) < (layout.bias - 2) * math.log(2)

    def with_signs_and_zeros() -> Vector:
        vanishes = (product < -(layout.bias + layout.fraction + 2) * math.log(2)) | ((x == 0) & (y > 0))
        unsigned = vanishes.select(0, size)
        whole = _is_odd(y).select(flipped(unsigned, bits_of(x)), unsigned)
        signed = (y == y.intrinsic("floor")).select(whole, (x < 0).select(math.nan, unsigned))
        return patched(signed, ~(is_normal | vanishes), lambda: from_library("pow", x, y))

    return patched(size, ~is_normal | (x < 0), with_signs_and_zeros)


def whole_power(base: Vector, exponent: Vector) -> Vector:
    """By repeated squaring, for an exponent that is finite, whole and not negative."""
    builder, shape = base.builder, common_shape([base, exponent])
    start = [base.like(1).stretched(*shape), base.stretched(*shape), exponent]

    def step(carried: list[Operand]) -> tuple[Operand, list[Operand]]:
        total, square, left = [each for each in from_registers(start, carried) if isinstance(each, Vector)]
        half = (left * 0.5).intrinsic("floor")
        following = [_is_odd(left).select(total * square, total), square * square, half]
        return (~(half == 0).all()).operand, operands(following, start)

    def write() -> Vector:
        return replace(start[0], registers=tuple(builder.repeat(registers(start), step)[: shape[1]]))

    used = (*start[1].registers, *exponent.registers)
    return builder.once(("whole power", start[0].type, used), used, write)


def _normal_cbrt(x: Vector) -> Vector:
    """For a positive `x` far from both ends of the range."""
    layout, shift, word = layout_of(x), 8 * x.dtype.itemsize - 32, np.dtype(np.int32)
    # The top bits of a float are roughly its logarithm, so a third of them gives x**(-1/3) to within 4%.
    top = (bits_of(x) >> shift).astype(word).astype(np.dtype(np.float32))
    guess = top.fma(-1 / 3, (4 / 3 * layout.bias - 0.066) * 2.0 ** (layout.fraction - shift)).astype(word)
    inverse = (guess.view(np.dtype(np.uint32)).astype(layout.unsigned) << shift).view(x.dtype)
    # The series of (1 - miss)**(-1/3) corrects that with no division.
    for series in [(1 / 3, 2 / 9, 14 / 81), (1 / 3,)][: x.dtype.itemsize // 4]:
        miss = (-(x * inverse)).fma(inverse * inverse, 1)
        inverse = (inverse * miss).fma(polynomial(miss, series), inverse)
    # A last step of Newton's method, on the root itself, makes the roots of cubes exact.
    square = inverse * inverse
    root = x * square
    return (-root).fma(root * root, x).fma(square * (1 / 3), root)


def cbrt(x: Vector) -> Vector:
    size, step = abs(x), 2.0 ** (layout_of(x).bias // 6)
    is_small = size < step**-4

    def rescaled() -> Vector:
        root = _normal_cbrt(size * is_small.select(x.like(step**3), step**-3))
        return (size == math.inf).select(size, root * is_small.select(x.like(1 / step), step))

    usual = patched(_normal_cbrt(size), (is_small & (size > 0)) | (size > step**4), rescaled)
    return (x == 0).select(x, flipped(usual, bits_of(x)))


def hypot(x: Vector, other: Like) -> Vector:
    y, layout = x.like(other), layout_of(x)
    square = x.fma(x, y * y)
    small = square < 2.0 ** (layout.fraction + 2 - layout.bias)

    def rescaled() -> Vector:
        step = 2.0 ** (layout.bias * 3 // 4)
        scale, back = small.select(x.like(step), 1 / step), small.select(x.like(1 / step), step)
        first, second = x * scale, y * scale
        root = first.fma(first, second * second).intrinsic("sqrt") * back
        return ((abs(x) == math.inf) | (abs(y) == math.inf)).select(math.inf, root)

    return patched(square.intrinsic("sqrt"), small | ~(square < math.inf), rescaled)
