"""Running reductions, softmax, sorting, joining and computed positions, beside NumPy or SciPy and PyTorch."""

from argparse import Namespace
from collections.abc import Iterator, Mapping
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

import tensorcalc as tc
from benchmarks.cases import OURS, Contestant, Group, Race
from benchmarks.everyday.races import with_tensorcalc
from benchmarks.harness import Method
from benchmarks.sizes import scaled
from benchmarks.ways import Way, with_numpy, with_torch, with_torch_pullback

METHOD = Method(rounds=3, budget=0.6, pause=0.05)

VALUE, WITH_GRADIENT = Group("value", 1.0), Group("with gradient", 1.0)
LONG, SQUARE = (10**6,), (1000, 1000)


class RowFormula(NamedTuple):
    source: str
    #: The inputs are uniform between 0 and 1.
    shapes: Mapping[str, tuple[int, ...]]
    numpy: Way
    #: None if the result has no gradient.
    torch: Way | None


def _same(source: str, shapes: Mapping[str, tuple[int, ...]], way: Way) -> RowFormula:
    return RowFormula(source, shapes, way, way)


def _special() -> Any:
    return import_module("scipy.special")


def _interpolated(library: Any, f: Any, u: Any) -> Any:
    place = u * (len(f) - 1)
    left = place.astype(int) if library is np else place.long()
    return f[left] + (place - left) * (f[left + 1] - f[left])


def _smoothed(padded: Any, w: Any) -> Any:
    return w[0] * padded[:-2] + w[1] * padded[1:-1] + w[2] * padded[2:]


FORMULAS = {
    "cumsum of a vector": _same("y[i] := cumsum[i](x[i])", {"x": LONG}, lambda _, x: x.cumsum(0)),
    "cumsum along rows": _same("y[i,j] := cumsum[j](x[i,j])", {"x": SQUARE}, lambda _, x: x.cumsum(1)),
    "cumsum down columns": _same("y[i,j] := cumsum[i](x[i,j])", {"x": SQUARE}, lambda _, x: x.cumsum(0)),
    "cumprod": _same(
        "y[i,j] := cumprod[j](1 - x[i,j]/100)", {"x": SQUARE}, lambda _, x: (1 - x / 100).cumprod(1)
    ),
    "cummax": RowFormula(
        "y[i,j] := cummax[j](x[i,j])",
        {"x": SQUARE},
        lambda _, x: np.maximum.accumulate(x, 1),
        lambda _, x: x.cummax(1).values,
    ),
    "logcumsumexp": RowFormula(
        "y[i,j] := logcumsumexp[j](x[i,j])",
        {"x": SQUARE},
        lambda _, x: np.logaddexp.accumulate(x, 1),
        lambda _, x: x.logcumsumexp(1),
    ),
    "softmax": RowFormula(
        "y[i,j] := softmax[j](x[i,j])",
        {"x": SQUARE},
        lambda _, x: _special().softmax(x, 1),
        lambda _, x: x.softmax(1),
    ),
    "log_softmax": RowFormula(
        "y[i,j] := log_softmax[j](x[i,j])",
        {"x": SQUARE},
        lambda _, x: _special().log_softmax(x, 1),
        lambda _, x: x.log_softmax(1),
    ),
    "sort": RowFormula(
        "y[i,k] := sort(x[i,j])", {"x": SQUARE}, lambda _, x: np.sort(x), lambda _, x: x.sort().values
    ),
    "argsort": RowFormula(
        "y[i,k] := argsort(x[i,j])", {"x": SQUARE}, lambda _, x: np.argsort(x, kind="stable"), None
    ),
    "lowest five": RowFormula(
        "y[i,k] := sort(x[i,j], lowest=5)",
        {"x": SQUARE},
        lambda _, x: np.sort(np.partition(x, 4)[:, :5]),
        lambda _, x: x.topk(5, largest=False).values,
    ),
    "concat": _same(
        "z[i,k] := concat(x[i,j], y[i,l])",
        {"x": SQUARE, "y": (1000, 300)},
        lambda library, x, y: library.concat([x, y], axis=1),
    ),
    "stack": _same(
        "z[i,c] := stack[c](x[i], y[i], x[i]*y[i])",
        {"x": LONG, "y": LONG},
        lambda library, x, y: library.stack([x, y, x * y], 1),
    ),
    "interpolation": _same(
        "p[n] := u[n]*(size(f, 0) - 1); k[n] := int(p[n])\n"
        "y[n] := f[k[n]] + (p[n] - k[n])*(f[k[n]+1] - f[k[n]])",
        {"f": (1000,), "u": LONG},
        _interpolated,
    ),
    "mirrored boundary": RowFormula(
        "y[i] := x[reflect(i+k-1)]*w[k] (i in range(size(x, 0)))",
        {"x": LONG, "w": (3,)},
        lambda _, x, w: np.correlate(np.pad(x, 1, "reflect"), w),
        lambda torch, x, w: _smoothed(torch.cat([x[1:2], x, x[-2:-1]]), w),
    ),
    "grouped heads": _same(
        "S[h,i,j] := Q[h,i,d]*K[h//4,j,d]",
        {"Q": (8, 256, 64), "K": (2, 256, 64)},
        lambda library, Q, K: Q @ K[library.arange(len(Q)) // 4].mT,
    ),
}


def _inputs(formula: RowFormula, scale: float, gradient: bool) -> dict[str, Any]:
    random = np.random.default_rng(0)
    arrays = {
        name: random.random([scaled(length, scale) for length in shape])
        for name, shape in formula.shapes.items()
    }
    if gradient:
        arrays["cotangent"] = random.random(tc.contract(formula.source, arrays).shape)
    return arrays


def cases(options: Namespace) -> Iterator[Race]:
    for name, formula in FORMULAS.items():
        ours = Contestant(OURS, partial(with_tensorcalc, formula.source), role="ours")
        peers = [Contestant("numpy", partial(with_numpy, [formula.numpy]), ["scipy"])]
        if formula.torch:
            peers.append(Contestant("torch", partial(with_torch, [formula.torch]), ["torch"]))
        yield Race(
            f"{name}, value", partial(_inputs, formula, options.scale, False), [ours, *peers], {}, VALUE
        )
        if formula.torch:
            torch = Contestant("torch", partial(with_torch_pullback, [formula.torch]), ["torch"])
            inputs = partial(_inputs, formula, options.scale, True)
            yield Race(f"{name}, with gradient", inputs, [ours, torch], {}, WITH_GRADIENT)
