"""Which statements a kernel can run, and for which it pays."""

from __future__ import annotations

from collections.abc import Sequence

from tensorcalc.language import build
from tensorcalc.language.expressions import Call, Load, Reduce, Tensor
from tensorcalc.language.statements import Statement, size, volume
from tensorcalc.language.traversal import may_round_differently, walk
from tensorcalc.planning.costs import is_large
from tensorcalc.planning.patterns import compared_nodes, is_search
from tensorcalc.planning.plan import Pointwise, Step
from tensorcalc.targets.cpu.kernels.across_tile import is_affine
from tensorcalc.targets.cpu.kernels.namespace import is_available
from tensorcalc.targets.cpu.kernels.nest import Kernel, output_of

#: Beyond these, compiling takes too long.
_MOST_NODES = 600
_MOST_INDICES = 40


def can_compile(statement: Statement) -> bool:
    """Kernels have no float16 or extended precision, and only the common functions of complex numbers."""
    for node in walk(Load(statement.target, statement.subscripts), statement.body):
        if node.dtype.char in "egG":
            return False
        if isinstance(node, Call) and not is_available(node.function, node.arguments[-1].dtype):
            return False
    return True


def worth_compiling(steps: Sequence[Step]) -> list[bool]:
    loops = {n: step.statements[0] for n, step in enumerate(steps) if isinstance(step, Pointwise)}
    chosen = {n for n, statement in loops.items() if is_worth_compiling(statement)}
    # A maximum and its mask that each compute the terms again must do so in the same way.
    judging = {
        n for n, statement in loops.items() if is_large(statement) and _judges_rounded_terms(statement)
    }
    if not judging <= chosen:
        chosen -= judging
    return [n in chosen for n in range(len(steps))]


def _judges_rounded_terms(statement: Statement) -> bool:
    output = output_of(statement)
    judged = [output.term] if output.combine in ("max", "min") else compared_nodes(walk(output.term))
    return any(map(may_round_differently, judged))


def is_worth_compiling(statement: Statement) -> bool:
    if not is_large(statement) or not size(statement.target) or not can_compile(statement):
        return False
    output = output_of(statement)
    nodes = walk(*output.expressions)
    if is_search(statement.body) and isinstance(statement.body.body, Load):
        return False
    is_empty = any(index.length == 0 for index in output.indices)
    return 0 < len(output.indices) <= _MOST_INDICES and len(nodes) <= _MOST_NODES and not is_empty


def tropical_terms(kernel: Kernel) -> list[tuple[Tensor, bool]]:
    """For a maximum or minimum of a sum of much reused tensors: each tensor, and whether it is negated.

    Passing NaN on doubles the cost of such a loop, and a glance at the tensors shows if there can be any.
    """
    output = output_of(kernel.statements[0])
    if len(kernel.statements) > 1 or output.combine not in ("max", "min") or output.term.dtype.kind != "f":
        return []
    terms = []
    for term in output.term.children if build.is_call(output.term, "add") else ():
        load = term.children[0] if build.is_call(term, "negative") else term
        if not (
            isinstance(load, Load) and is_affine(load) and 32 * size(load.tensor) <= volume(output.indices)
        ):
            return []
        terms.append((load.tensor, load is not term))
    return (
        terms
        if not output.finaliser or not any(isinstance(n, Reduce) for n in walk(output.finaliser))
        else []
    )
