"""Stencils and fused reductions in Halide, under its autoschedulers and with its own gradients.

Halide lists the axes innermost first. Each function takes the inputs, and gives the result and its shape.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import halide as hl
import numpy as np

from benchmarks.cases import Call
from benchmarks.harness import fastest
from benchmarks.machine import thread_count

Built = tuple[Any, tuple[int, ...]]
_SCHEDULERS = ("Adams2019", "Mullapudi2016", "Li2018")
i, j = hl.Var("i"), hl.Var("j")


def _over(*lengths: int) -> Any:
    return hl.RDom([(0, length) for length in lengths])


def _summed(variables: tuple[Any, ...], term: Any) -> Any:
    total = hl.Func()
    total[variables] = hl.f64(0)
    total[variables] += term
    return total


def distances(X: Any, Y: Any) -> Built:
    k = _over(X.width())
    return _summed((j, i), (X[k.x, i] - Y[k.x, j]) ** 2), (X.height(), Y.height())


def gravity(x: Any, m: Any) -> Built:
    r = _over(x.height())
    square = sum([(x[d, r.x] - x[d, i]) ** 2 for d in range(x.width())]) + hl.f64(0.01)
    term = (x[j, r.x] - x[j, i]) * m[r.x] / (square * hl.sqrt(square))
    return _summed((j, i), term), (x.height(), x.width())


def convolution(X: Any, K: Any) -> Built:
    r, shape = _over(K.width(), K.height()), (X.height() - K.height() + 1, X.width() - K.width() + 1)
    return _summed((j, i), X[j + r.x, i + r.y] * K[r.x, r.y]), shape


def laplacian(U: Any) -> Built:
    u, result = hl.BoundaryConditions.repeat_image(U), hl.Func()
    result[j, i] = u[j, i + 1] + u[j, i - 1] + u[j + 1, i] + u[j - 1, i] - 4 * u[j, i]
    return result, (U.height(), U.width())


def total_variation(U: Any) -> Built:
    """Rows first, which leaves the schedulers an index to share out."""
    r, rows = _over(U.width() - 1), _over(U.height() - 1)
    square = (U[r.x, i + 1] - U[r.x, i]) ** 2 + (U[r.x + 1, i] - U[r.x, i]) ** 2
    return _summed((), _summed((i,), hl.sqrt(square + hl.f64(0.01)))[rows.x]), ()


def prepared(name: str, gradient: bool, /, **arrays: np.ndarray) -> Call:
    """The fastest of the schedulers' pipelines. The gradient is that of the sum of squares."""
    for library in Path(hl.__file__).parent.glob("lib*/*autoschedule_*"):
        hl.load_plugin(str(library))
    write = globals()[name.replace("-", "_")]
    return fastest([_scheduled(write, each, gradient, list(arrays.values())) for each in _SCHEDULERS])


def _scheduled(write: Callable[..., Built], scheduler: str, gradient: bool, arrays: list[np.ndarray]) -> Call:
    buffers = list(map(hl.Buffer, arrays))
    result, shape = write(*buffers)
    outputs, shapes = [result], [shape]
    if gradient:
        r = _over(*shape[::-1]) if shape else ()
        loss = _summed((), result[tuple([r[axis] for axis in range(len(shape))])] ** 2)
        adjoints = hl.propagate_adjoints(loss)
        outputs, shapes = [loss, *[adjoints[each] for each in buffers]], [(), *map(np.shape, arrays)]
    for output, lengths in zip(outputs, shapes, strict=True):
        output.set_estimates([(0, length) for length in lengths[::-1]])
    pipeline, target = hl.Pipeline(outputs), hl.get_jit_target_from_environment()
    pipeline.apply_autoscheduler(
        target, hl.AutoschedulerParams(scheduler, {"parallelism": str(thread_count())})
    )
    pipeline.compile_jit(target)

    def call(inputs: object) -> Any:
        """It takes the inputs only to keep them alive, which the pipeline does not do."""
        results = list(map(np.empty, shapes))
        pipeline.realize(list(map(hl.Buffer, results)))
        return (results[0], results[1:]) if gradient else results[0]

    return partial(call, (buffers, arrays))
