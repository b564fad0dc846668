"""Which ways through the package a run takes. No other file here knows the package's internals.

A route is seen by watching a function, which still runs as it would. No threshold is changed.
"""

import os
import pkgutil
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from unittest import mock

from tensorcalc.language.shapes import size, volume
from tensorcalc.planning.blocks import widest
from tensorcalc.planning.patterns import as_pair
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


def _step(family, kind, condition=lambda step: True, needs_threads=False):
    def is_taken(assembler, step):
        return type(step).__name__ == kind and condition(step)

    return Route(family, "targets.cpu.assembly._Assembler._step", is_taken, needs_threads)


def _product(family, condition):
    return _step(family, "MatrixProduct", lambda step: condition(step.pair, step.is_symmetric))


def _kernel(family, condition, needs_threads=False):
    return _step(family, "Kernel", condition, needs_threads)


def _whole_arrays(family, kind):
    return _step(family, "Pointwise", lambda step: type(step.statements[0]).__name__ == kind)


def _blocks(family, kind):
    def is_cut(statement, placing, names):
        most = max(placing.block, size(statement.target))
        return type(statement).__name__ == kind and volume(widest(statement)) > most

    return Route(family, "planning.steps.in_blocks", is_cut)


def _redone(family, condition):
    return Route(
        family, "targets.cpu.target.lay_out", lambda routine, *_: condition(routine.statements[0].body)
    )


def _is_in_pieces(pair, *_):
    return pair.left.dtype.char in "fF" and volume(pair.inner) >= 2 * pair.piece


def _has_remainder(kernel):
    tiling = kernel.tiling
    return tiling.lengths[tiling.vector] % tiling.step(tiling.vector) > 0


def _is_looped(pair, *_):
    return any(index not in side.free for index in pair.batch for side in (pair.left, pair.right))


def _sums_integers(kernel):
    return any(each.target.dtype.kind == "i" and len(each.reads) > 1 for each in kernel.statements)


_ROUTES = {
    "one brief call": Route("small products", "targets.cpu.driver.Executable.__call__"),
    "BLAS": _product("products", lambda pair, *_: not pair.batch),
    "BLAS, batched": _product("products", lambda pair, *_: pair.batch),
    "BLAS, looped": _product("looped products", _is_looped),
    "BLAS, times its transpose": _product("symmetric products", lambda pair, is_symmetric, *_: is_symmetric),
    "BLAS, symmetric in bands": Route("symmetric products", "targets.cpu.symmetric.in_bands"),
    "BLAS, half the rows": Route("symmetric products", "targets.cpu.symmetric.by_half_the_rows"),
    "BLAS, in float32 pieces": _product("long sums", _is_in_pieces),
    "BLAS, guarded against NaN": _step("masked products", "Redo"),
    "BLAS, redone after a NaN": _redone("masked products", as_pair),
    "search for an order": Route("networks", "planning.paths.improved"),
    "LAPACK": _step("decompositions", "Factorisation"),
    "whole arrays": _whole_arrays("formulas", "Define"),
    "whole arrays, in blocks": _blocks("blocks", "Define"),
    "whole arrays, scatter": _whole_arrays("scatters", "Scatter"),
    "whole arrays, scatter in blocks": _blocks("blocks", "Scatter"),
    "products of the others": _step("reductions", "OthersProduct"),
    "check of an index array": _step("scatters", "Check"),
    "slices": _step("softmaxes", "Iteration", lambda step: not step.tasks),
    "kernel": _kernel("formulas", lambda kernel: True),
    "kernel, last tile overlaps": _kernel("formulas", _has_remainder),
    "kernel, unrolled": _kernel("batches", lambda kernel: kernel.tiling.copies),
    "kernel, three lanes": _kernel("batches", lambda kernel: kernel.tiling.lanes == 3),
    "kernel, panels": _kernel("batches", lambda kernel: kernel.tiling.panels),
    "kernel, several outputs": _kernel("tropical products", lambda kernel: len(kernel.statements) > 1),
    "kernel, in place": _kernel("updates", lambda kernel: kernel.takeovers),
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
    "kernel, assumes no NaN": _kernel("tropical products", lambda kernel: kernel.without_nan),
    "kernel, careful of NaN": _redone("tropical products", lambda body: not as_pair(body)),
    "kernel, finds a position": Route("searches", "targets.cpu.kernels.across_tile._keep_winners"),
    "kernel, interior of a row": Route("stencils", "targets.cpu.kernels.emit.in_the_interior"),
    "shifted scatters in one pass": Route("stencils", "planning.stencils._joined"),
    "our own product": _step("convolutions", "OwnProduct"),
    "tiles": _step("matrices", "Iteration", lambda step: step.tasks),
    "kernel, scatter as a gather": _step("convolutions", "Redo"),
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
