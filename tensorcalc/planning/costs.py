"""The work and the memory of a plan."""

from __future__ import annotations

import os
import sys

from tensorcalc.errors import LimitError
from tensorcalc.language.expressions import Expression, Load, Reduce, Tensor
from tensorcalc.language.statements import Define, Routine, Statement, size, volume
from tensorcalc.language.traversal import walk
from tensorcalc.planning.plan import (
    Factorisation,
    Loop,
    MatrixProduct,
    Plan,
    Scan,
    Step,
    reads_of,
    statements_of,
)

#: Below this many points, whole-array operations take far less time than compiling could save.
LEAST_COMPILED_POINTS = 2**14
#: For an n×n matrix, roughly: the multiply-adds in units of n³, and the working memory in matrices.
_PASSES = {"svd": 11, "eigh": 5, "qr": 4 / 3, "solve": 1 / 3, "logdet": 1 / 3}
_WORKSPACES = {"svd": 7, "eigh": 5, "qr": 4, "solve": 1, "logdet": 1}


def is_copy(statement: Statement) -> bool:
    return isinstance(statement, Define) and isinstance(statement.body, Load)


def points(statement: Statement) -> int:
    """How often the statement's innermost work is done."""
    reductions = [node for node in walk(statement.body) if isinstance(node, Reduce)]
    return max(
        [volume(statement.indices), *[volume(node.free) * volume(node.indices) for node in reductions]]
    )


def is_large(statement: Statement) -> bool:
    return points(statement) >= LEAST_COMPILED_POINTS


def has_large_loops(plan: Plan) -> bool:
    return any(isinstance(step, Loop) and is_large(step.statements[0]) for step in plan.steps)


def flops(step: Step) -> int:
    """Multiply-adds of a product, or points of a loop. Copies and checks have none."""
    if isinstance(step, Factorisation):
        function, operands = step.statements[0].call
        side = min(operands[0].lengths[-2:])
        return int(side * (_PASSES[function] * size(operands[0]) + sum(map(size, operands[1:]))))
    if isinstance(step, Scan):
        return 3 * size(step.statement.target)
    return sum(points(statement) for statement in statements_of(step) if not is_copy(statement))


def naive_flops(routine: Routine) -> int:
    """The points of one nest of loops for each statement as it was written."""

    def nested(node: Expression) -> int:
        depths: dict[Expression, int] = {}
        for each in walk(node):
            inner = max([depths[child] for child in each.children], default=1)
            depths[each] = inner * (volume(each.indices) if isinstance(each, Reduce) else 1)
        return depths[node]

    return sum(volume(statement.indices) * nested(statement.body) for statement in routine.statements)


def bytes_of(tensor: Tensor) -> int:
    return size(tensor) * tensor.dtype.itemsize


def peak_bytes(plan: Plan) -> int:
    """The most memory that a run holds at once, beyond its inputs."""
    last_read = {tensor: number for number, step in enumerate(plan.steps) for tensor in reads_of(step)}
    kept = {*plan.inputs, *plan.outputs}
    held = peak = 0
    for number, step in enumerate(plan.steps):
        held += sum(bytes_of(statement.target) for statement in statements_of(step))
        peak = max(peak, held + _scratch_bytes(step))
        held -= sum(
            bytes_of(each) for each in reads_of(step) if last_read[each] == number and each not in kept
        )
    return peak


def check_memory(plan: Plan) -> None:
    """Refuse a plan that cannot fit, before it allocates anything."""
    knows_memory = "SC_PHYS_PAGES" in getattr(os, "sysconf_names", ())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if knows_memory else sys.maxsize
    if (needed := peak_bytes(plan)) > memory:
        cause = (
            f"the program needs {needed // 10**9:,} GB at once, but this machine has {memory / 1e9:.1f} GB"
        )
        raise LimitError(cause, advice="explain shows the size of each step.")


def _scratch_bytes(step: Step) -> int:
    if isinstance(step, Loop):
        return -sum(map(bytes_of, step.in_place))
    if isinstance(step, Factorisation):
        function, operands = step.statements[0].call
        return _WORKSPACES[function] * sum(map(bytes_of, operands))
    if isinstance(step, Scan):
        return 2 * bytes_of(step.statement.target)
    if isinstance(step, MatrixProduct) and step.pair.guarded:
        return size(step.statement.target)
    if isinstance(step, MatrixProduct) and step.mirror:
        pair = step.pair
        return (
            volume(pair.rows) * max(volume(pair.inner), volume(pair.columns)) * pair.left.dtype.itemsize // 2
        )
    return 0
