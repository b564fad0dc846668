"""Which ways through the package a run takes. No other file here knows the package's internals.

A route is seen by watching a function, which still runs as it would. No threshold is changed.
"""

import os
import pkgutil
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from unittest import mock

import numpy as np

from tests.support import forget_plans

__all__ = ["ENVIRONMENT", "ROUTES", "forget_plans", "watching"]

#: For worker processes: verify the IR after every pass, as the test suite does.
ENVIRONMENT = {"TENSORCALC_VERIFY": "1"}


@dataclass(frozen=True)
class Route:
    #: The family of programs whose sample in the test suite has to reach it.
    family: str
    #: Within the package.
    function: str
    #: Of the function's arguments.
    condition: object = lambda *arguments: True
    needs_threads: bool = False


def _product(family, condition):
    return Route(
        family, "targets.arrays.executor.record_product", lambda _, pair, *rest: condition(pair, *rest[2:])
    )


def _kernel(family, condition, needs_threads=False):
    function = "targets.cpu.launching.record_kernel"
    return Route(family, function, lambda recorder, plan, kernel: condition(kernel), needs_threads)


def _has_remainder(kernel):
    tiling = kernel.tiling
    return tiling.lengths[tiling.vector] % tiling.step(tiling.vector) > 0


def _is_looped(pair, *_):
    return any(index not in side.free for index in pair.batch for side in (pair.left, pair.right))


def _sums_integers(kernel):
    return any(each.target.dtype.kind == "i" and len(each.reads) > 1 for each in kernel.statements)


def _meets_nan(terms, fast, careful, *arrays):
    return any(np.isnan(arrays[place]).any() for place, _ in terms)


_ROUTES = {
    "tiny plan": Route("small products", "pipeline.tiny_runner"),
    "direct product": Route("small products", "pipeline.direct_runner"),
    "BLAS": _product("products", lambda pair, *_: not pair.batch),
    "BLAS, batched": _product("products", lambda pair, *_: pair.batch),
    "BLAS, looped": _product("looped products", _is_looped),
    "BLAS, times its transpose": _product("symmetric products", lambda pair, is_symmetric, *_: is_symmetric),
    "BLAS, symmetric in bands": Route("symmetric products", "targets.arrays.library.pairwise"),
    "BLAS, half the rows": Route("symmetric products", "targets.arrays.matrices._by_half_the_rows"),
    "BLAS, in float32 pieces": Route("long sums", "targets.arrays.matrices._in_pieces"),
    "BLAS, guarded against NaN": Route("masked products", "targets.arrays.matrices._without_zero_times_nan"),
    "BLAS, mended after a NaN": Route("masked products", "targets.arrays.matrices._mend"),
    "search for an order": Route("networks", "planning.paths.improved"),
    "LAPACK": Route("decompositions", "targets.arrays.executor.record_factorisation"),
    "whole arrays": Route("formulas", "targets.arrays.executor.record_expression"),
    "whole arrays, in blocks": Route("blocks", "targets.arrays.blocks._in_blocks"),
    "whole arrays, scatter": Route("scatters", "targets.arrays.executor.record_scatter"),
    "whole arrays, scatter in blocks": Route("blocks", "targets.arrays.scatters._in_blocks"),
    "products of the others": Route("reductions", "targets.arrays.executor.record_exclusive_product"),
    "check of an index array": Route("scatters", "targets.arrays.executor._record_check"),
    "slices": Route("softmaxes", "targets.arrays.executor._record_repeat", lambda _, step: step.count > 1),
    "kernel": _kernel("formulas", lambda kernel: True),
    "kernel, last tile overlaps": _kernel("formulas", _has_remainder),
    "kernel, unrolled": _kernel("batches", lambda kernel: kernel.tiling.copies),
    "kernel, three lanes": _kernel("batches", lambda kernel: kernel.tiling.lanes == 3),
    "kernel, panels": _kernel("batches", lambda kernel: kernel.tiling.panels),
    "kernel, several outputs": _kernel("tropical products", lambda kernel: len(kernel.statements) > 1),
    "kernel, in place": _kernel("updates", lambda kernel: kernel.in_place),
    "kernel, integers": _kernel("integers", _sums_integers),
    "kernel, complex": _kernel("convolutions", lambda kernel: kernel.statements[0].target.dtype.kind == "c"),
    "kernel, cache blocks": _kernel("transposes", lambda kernel: len(kernel.blocking.sizes) > 1),
    "kernel, threads": _kernel("histograms", lambda kernel: kernel.blocking.shared, needs_threads=True),
    "kernel, private copies": _kernel(
        "histograms", lambda kernel: kernel.blocking.private, needs_threads=True
    ),
    "kernel, packed operand": Route("tropical products", "targets.cpu.kernels.scheduling._Scheduler._packed"),
    "kernel, totals in scratch": Route(
        "histograms", "targets.cpu.kernels.scheduling._Scheduler._through_scratch"
    ),
    "kernel, chosen by contents": Route("tropical products", "targets.cpu.launching._by_contents"),
    "kernel, careful of NaN": Route("tropical products", "targets.cpu.launching._by_contents", _meets_nan),
    "kernel, finds a position": Route("searches", "targets.cpu.kernels.across_tile._keep_winners"),
    "kernel, scatter as a gather": Route("convolutions", "targets.arrays.executor._record_redo"),
}
ROUTES = {
    name: route for name, route in _ROUTES.items() if (os.cpu_count() or 1) > 1 or not route.needs_threads
}


@contextmanager
def watching():
    """Gives a set that gains the name of each route that is taken. Most are seen only while planning."""
    seen = set()

    def watcher(name, route, function):
        def watched(*arguments, **options):
            if route.condition(*arguments):
                seen.add(name)
            return function(*arguments, **options)

        return watched

    with ExitStack() as stack:
        for name, route in ROUTES.items():
            target = f"tensorcalc.{route.function}"
            stack.enter_context(mock.patch(target, watcher(name, route, pkgutil.resolve_name(target))))
        stack.callback(forget_plans)
        forget_plans()
        yield seen
