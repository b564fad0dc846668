"""`logsumexp` as a shift and a sum, which its value and its derivative share."""

from __future__ import annotations

from collections.abc import Iterable

from tensorcalc.binding.along import finite_or_zero
from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import Expression, Load, Reduce, Tensor
from tensorcalc.language.positions import is_padded
from tensorcalc.language.rewriting import rewrite
from tensorcalc.language.statements import Define, Routine, Statement


def shifted_terms(node: Reduce, block: Block, is_derived: bool = False) -> tuple[Expression, Expression]:
    """A shift that keeps the exponentials in range, and the exponential of a term after it."""
    finite = finite_or_zero(block.store(build.reduce("max", node.indices, node.body), "peak"))
    shift = block.store(build.call("stop_gradient", finite) if is_derived else finite, "shift")
    return shift, build.call("exp", build.subtract(node.body, shift))


def log_sums(statements: Iterable[Statement]) -> dict[Tensor, Define]:
    """The definitions that are a logsumexp, or one written out as `logarithm + shift`."""
    shifts, found = set(), {}
    for statement in statements:
        body = statement.body
        if (
            build.is_call(body, "where")
            and body.dtype.kind == "f"
            and body is finite_or_zero(body.children[1])
        ):
            shifts.add(statement.target)
        last = body.children[-1] if build.is_call(body, "add") and len(body.children) == 2 else None
        is_written_out = isinstance(last, Load) and last.tensor in shifts
        if isinstance(statement, Define) and (
            is_written_out or (isinstance(body, Reduce) and body.reduction == "logsumexp")
        ):
            found[statement.target] = statement
    return found


def with_shifts_cancelled(routine: Routine) -> Routine:
    """`x - L` as `x - shift - logarithm`, where `L := logarithm + shift` is a logsumexp.

    Beside a large shift the logarithm is rounded away: in float32, -1e9 + log(4) is -1e9. A softmax would
    then not add up to 1.
    """
    wholes = log_sums(routine.statements)
    if not wholes:
        return routine
    block = Block.beside(routine)
    parts: dict[Tensor, list[Tensor]] = {}

    def rule(node: Expression) -> Expression | None:
        if not build.is_call(node, "add"):
            return None
        large, small = [], []
        for term in node.arguments:
            sign, load = (-1, term.children[0]) if build.is_call(term, "negative") else (1, term)
            if isinstance(load, Load) and load.tensor in parts and not any(map(is_padded, load.subscripts)):
                logarithm, term = (
                    build.multiply(sign, Load(each, load.subscripts)) for each in parts[load.tensor]
                )
                small.append(logarithm)
            large.append(term)
        return build.add(*large, *small) if small else None

    for statement in routine.statements:
        if statement.target in wholes:
            indices = statement.indices
            parts[statement.target] = [block.define("t", indices, each) for each in statement.body.children]
        block.statements.append(statement.map(lambda expression: rewrite(expression, rule)))
    return routine.with_statements(block.statements)
