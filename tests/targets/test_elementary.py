"""The vector maths of kernels, against NumPy in a wider type."""

import ctypes
from functools import cache

import numpy as np
import pytest

from tensorcalc.targets.cpu import machine_code
from tensorcalc.targets.cpu.kernels.builder import Builder
from tensorcalc.targets.cpu.kernels.elementary import ELEMENTARY
from tensorcalc.targets.cpu.kernels.vectors import Vector, llvm_type

BINARY = {"atan2", "hypot", "pow"}
BLOCK = 48  # every shape that is tested divides it
WIDER = {np.float32: np.float64, np.float64: np.longdouble}

every_dtype = pytest.mark.parametrize("dtype", WIDER)
every_function = pytest.mark.parametrize("name", ELEMENTARY)


@cache
def loop_module(name, dtype, lanes, count):
    """A kernel that applies the function to `count` registers at a time."""
    builder, dtype = Builder(), np.dtype(dtype)
    kind, inputs = llvm_type(dtype, lanes), ["%x", "%y"][: 1 + (name in BINARY)]

    def addresses(array, index):
        start = builder.ordered(f"getelementptr {llvm_type(dtype)}, ptr {array}, i64 {index}")
        return [builder.ordered(f"getelementptr {kind}, ptr {start}, i64 {n}") for n in range(count)]

    def load(array, index):
        registers = [builder.ordered(f"load {kind}, ptr {each}, align 4") for each in addresses(array, index)]
        return Vector(builder, dtype, lanes, tuple(registers))

    def body(index, _):
        result = ELEMENTARY[name](*[load(array, index) for array in inputs])
        for register, address in zip(result.registers, addresses("%out", index), strict=True):
            builder.effect(f"store {kind} {register}, ptr {address}, align 4")
        return []

    builder.loop("0", builder.ordered("load i64, ptr %size"), str(lanes * count), [], body)
    return builder.module(["%size", "%out", *inputs])


def without_fma(module):
    """The module as a processor without FMA runs it."""
    lines = []
    for line in module.splitlines():
        if " = call " in line and "@llvm.fmuladd" in line:
            target, kind = line.partition(" @")[0].split(" = call ")
            x, y, z = [each.removeprefix(kind) for each in line.partition("(")[2][:-1].split(", ")]
            line = f"{target}.p = fmul {kind} {x}, {y}\n{target} = fadd {kind} {target}.p, {z}"
        lines.append(line)
    return "\n".join(lines)


def evaluate(name, *arguments, shape=None, fused=True):
    dtype, size = arguments[0].dtype, len(arguments[0])
    module = loop_module(name, dtype.type, *(shape or (32 // dtype.itemsize, 2)))
    code = machine_code.compiled(module if fused else without_fma(module))
    inputs = [np.resize(each, size + -size % BLOCK) for each in arguments]
    out = np.empty_like(inputs[0])
    buffers = [np.array([len(out)], np.int64), out, *inputs]
    kernel = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(buffers))(code.address)
    kernel(*[each.ctypes.data for each in buffers])
    return out[:size]


def neighbourhoods(points, dtype, reach=2):
    """The floats within `reach` steps of the positive `points`, with both signs."""
    bits = np.asarray(points).astype(dtype).view(f"i{np.dtype(dtype).itemsize}")
    near = (bits[:, None] + np.arange(-reach, reach + 1, dtype=bits.dtype)).ravel().view(dtype)
    near = near[np.isfinite(near)]
    return np.concatenate([near, -near])


def special_values(dtype):
    info = np.finfo(dtype)
    values = np.array([0, info.smallest_subnormal, info.tiny, 0.5, 1, 2, 3, info.max, np.inf, np.nan], dtype)
    return np.concatenate([values, -values])


@cache
def samples(name, dtype, size=20_000):
    random, info = np.random.default_rng(0), np.finfo(dtype)
    exponents = np.arange(info.minexp - info.nmant, info.maxexp)
    underflow = -exponents[0] * np.log(2)

    def spread(low, high):
        signed = random.choice([-1, 1], size) * random.uniform(1, 2 - info.eps, size)
        return np.ldexp(signed, random.integers(low, high, size))

    parts = [
        special_values(dtype),
        spread(exponents[0], info.maxexp),
        spread(-30, 20),
        1 + spread(-info.nmant, 0),
        -1 + spread(-info.nmant, 0),
        random.uniform(-1.5, 1.5, size),
        random.uniform(-20, 20, size),
        random.uniform(-underflow - 5, underflow + 5, size),
        neighbourhoods(np.ldexp([[1], [np.sqrt(2)]], exponents).ravel(), dtype),
        neighbourhoods(np.arange(1, 12 - 4 * exponents[0]) * np.log(2) / 4, dtype),
        neighbourhoods([np.sqrt(2) - 1, np.sqrt(2) + 1], dtype),
    ]
    if name in ("sin", "cos", "tan"):
        # The worst cancellation is at one of these, which go past the point where libm takes over.
        parts.append((np.arange(1, 70_000) * np.arccos(np.longdouble(0))).astype(dtype))
    x = np.concatenate([part.astype(dtype) for part in parts])
    if name not in BINARY:
        return (random.permutation(x),)
    with np.errstate(all="ignore"):
        # A partner that matters: one that spreads the powers over the whole range, or is of a similar size.
        factor = random.uniform(-1.05, 1.05, len(x))
        partner = (factor * underflow / np.log(abs(x)) if name == "pow" else factor * x).astype(dtype)
    grid = [each.ravel() for each in np.meshgrid(special_values(dtype), special_values(dtype))]
    pairs = [np.concatenate([grid[0], x, x]), np.concatenate([grid[1], partner, random.permutation(x)])]
    order = random.permutation(len(pairs[0]))
    return pairs[0][order], pairs[1][order]


@cache
def reference(name, dtype, size=20_000):
    with np.errstate(all="ignore"):
        return getattr(np, name)(*[each.astype(WIDER[dtype]) for each in samples(name, dtype, size)])


def errors_in_ulps(actual, exact):
    """Infinite where a NaN, an infinity or a sign is wrong."""
    info = np.finfo(actual.dtype)
    with np.errstate(all="ignore"):
        rounded = exact.astype(actual.dtype)
        exponent = np.frexp(np.maximum(abs(exact), info.tiny))[1]
        errors = np.ldexp(abs(actual - exact), info.nmant + 1 - exponent)
    errors = np.where(np.isfinite(rounded) & (exact != 0), errors, np.where(actual == rounded, 0, np.inf))
    errors = np.where((np.signbit(actual) == np.signbit(rounded)) & ~np.isnan(actual), errors, np.inf)
    return np.where(np.isnan(actual) & np.isnan(rounded), 0, errors)


@every_function
@every_dtype
@pytest.mark.parametrize("fused", [True, False])
def test_within_four_ulps(name, dtype, fused):
    if np.finfo(WIDER[dtype]).nmant <= np.finfo(dtype).nmant:
        pytest.skip("long double is no wider than double here")
    arguments = samples(name, dtype)
    errors = errors_in_ulps(evaluate(name, *arguments, fused=fused), reference(name, dtype))
    assert errors.max() <= 4, [each[errors.argmax()] for each in arguments]


@every_function
@every_dtype
def test_a_lane_depends_on_no_other(name, dtype):
    arguments = samples(name, dtype)
    scalar = evaluate(name, *arguments, shape=(1, 1))
    for shape in [None, (2, 3)]:
        vector = evaluate(name, *arguments, shape=shape)
        same = (vector == scalar) & (np.signbit(vector) == np.signbit(scalar))
        assert np.all(same | np.isnan(vector) & np.isnan(scalar))


@every_dtype
@pytest.mark.parametrize("fused", [True, False])
def test_familiar_values_are_exact(dtype, fused):
    info = np.finfo(dtype)
    twos, tens = np.arange(info.minexp - info.nmant, info.maxexp), np.arange(-30, 31)
    for name, arguments, expected in [
        ("exp", [0, -0.0, -1e4, -np.inf], [1, 1, 0, 0]),
        ("expm1", [-50, -np.inf, info.smallest_subnormal], [-1, -1, info.smallest_subnormal]),
        ("cos", [0, np.pi], [1, -1]),
        ("sin", [np.pi / 2], [1]),
        ("cosh", [0], [1]),
        ("tanh", [20, np.inf, -np.inf], [1, 1, -1]),
        ("exp2", twos, np.ldexp(1.0, twos)),
        ("cbrt", np.arange(-255, 256) ** 3, np.arange(-255, 256)),
        ("asin", [1], [dtype(np.pi / 2)]),
        ("acos", [1, 0, -1], np.array([0, np.pi / 2, np.pi], dtype)),
        ("log2", np.ldexp(1.0, twos), twos),
        ("log10", [float(f"1e{n}") for n in tens], tens),
    ]:
        np.testing.assert_array_equal(evaluate(name, np.array(arguments, dtype), fused=fused), expected, name)


@every_dtype
def test_powers_that_are_floats_are_exact(dtype):
    bases, exponents = [each.ravel() for each in np.meshgrid(np.arange(-300, 301), np.arange(54))]
    powers = bases.astype(object) ** exponents.astype(object)
    fits = abs(powers) < 2 ** (np.finfo(dtype).nmant + 1)
    actual = evaluate("pow", bases[fits].astype(dtype), exponents[fits].astype(dtype))
    np.testing.assert_array_equal(actual, powers[fits].astype(dtype))
    x = samples("exp", dtype)[0]
    np.testing.assert_array_equal(evaluate("pow", x, np.ones_like(x)), x)
