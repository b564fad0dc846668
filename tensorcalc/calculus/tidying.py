"""Brings a derived routine closer to what a person would write. Only `derive` uses it.

Nothing here cancels or regroups: `p/p` is NaN at 0, and `x/s/s` can be finite where `s^2` overflows.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

from tensorcalc.calculus.columns import with_columns_as_vectors
from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.diagonals import on_its_diagonals
from tensorcalc.language.expressions import Call, Constant, Expression, Index, Load, Reduce, Size, Tensor
from tensorcalc.language.liveness import without_dead_statements
from tensorcalc.language.rewriting import rewrite
from tensorcalc.language.scans import with_recurrences
from tensorcalc.language.simplify import can_inline
from tensorcalc.language.statements import Define, Recurrence, Routine, Statement, all_statements, whole_reads
from tensorcalc.language.tables import with_early_reads
from tensorcalc.language.traversal import loads, walk

#: A root that is written this often gets a name.
_OFTEN = 3


def tidied(routine: Routine, known: Collection[str]) -> Routine:
    """The user chose the `known` names. Diagonals become repeated indices, and a table keeps one name."""

    def in_body(old: Recurrence[Routine]) -> Recurrence[Routine]:
        body = with_early_reads(old.body, old.body.inputs[len(old.body.inputs) - old.carried :])
        return replace(old, body=tidied(body, known))

    routine = with_columns_as_vectors(with_recurrences(routine, in_body))
    kept = {*routine.outputs, *[tensor for each in routine.statements for tensor in whole_reads(each)]}
    kept.update([each.target for each in routine.statements if each.target.name in known])
    routine = _with_means(routine, kept)
    readings, scalings = _readings(_occurrences(routine)), dict[Tensor, Define]()
    # A formula that an earlier statement has computed is read from there.
    named: dict[Expression, Load] = {}
    statements: list[Statement] = []
    for each in routine.statements:
        each = _rewritten(each, _without_idle_guard, named.get)
        if isinstance(each, Define) and _is_worth_its_name(each):
            named.setdefault(each.body, Load(each.target, each.indices))
        each = _rewritten(each, partial(_in_place, scalings), _with_signs_and_halves_in_front)
        if (
            isinstance(each, Define)
            and each.target not in kept
            and _is_mere_scaling(each, readings[each.target])
        ):
            scalings[each.target] = each
        statements.append(on_its_diagonals(each))
    return _with_roots_named(without_dead_statements(routine.with_statements(statements)))


def _rewritten(statement: Statement, *rules: Callable[[Expression], Expression | None]) -> Statement:
    for rule in rules:
        statement = statement.map(partial(rewrite, rule=rule))
    return statement


def _occurrences(routine: Routine) -> Counter[Expression]:
    """How often each node is written."""
    total: Counter[Expression] = Counter()
    for statement in routine.statements:
        counts = Counter([statement.body, *statement.subscripts])
        for node in reversed(statement.nodes):
            for child in node.children:
                counts[child] += counts[node]
        total.update(counts)
    return total


def _readings(uses: Counter[Expression]) -> Counter[Tensor]:
    total: Counter[Tensor] = Counter()
    for node, count in uses.items():
        total.update({node.tensor: count} if isinstance(node, Load) else {})
    return total


def _with_means(routine: Routine, kept: Collection[Tensor]) -> Routine:
    """A sum that is only ever divided by its number of terms is a mean. One that is read once moves there."""
    counts: dict[Tensor, Expression] = {}
    for each in routine.statements:
        match each.body:
            case Reduce("sum", indices) if isinstance(each, Define) and not any(
                i.is_ellipsis for i in indices
            ):
                counts[each.target] = build.reduce("sum", indices, build.constant(1, each.target.dtype))

    def undivided(node: Expression) -> Load | None:
        match node:
            case Call("divide", (Load(tensor, subscripts) as total, count)) if counts.get(tensor) is count:
                return total if can_inline(tensor, subscripts) else None
        return None

    uses = _occurrences(routine)
    readings = _readings(uses)
    divided = _readings(Counter({total: n for node, n in uses.items() if (total := undivided(node))}))
    counts = {
        each: n for each, n in counts.items() if each not in kept and 0 < divided[each] == readings[each]
    }
    statements, single = list[Statement](), dict[Tensor, Define]()
    for each in routine.statements:
        if each.target in counts and isinstance(each, Define) and isinstance(each.body, Reduce):
            each = replace(each, body=Reduce("mean", each.body.indices, each.body.body))
        # In a larger loop, it would be computed again and again.
        moving = {
            load.tensor: single[load.tensor]
            for load in each.loads
            if load.tensor in single and set(load.free) == set(each.indices)
        }
        each = _rewritten(each, undivided, partial(_in_place, moving))
        if each.target in counts and readings[each.target] == 1 and isinstance(each, Define):
            single[each.target] = each
        statements.append(each)
    return routine.with_statements(statements)


def _in_place(formulas: dict[Tensor, Define], node: Expression) -> Expression | None:
    if isinstance(node, Load) and node.tensor in formulas and can_inline(node.tensor, node.subscripts):
        return formulas[node.tensor].at(node.subscripts)
    return None


def _is_count(value: Expression) -> bool:
    return all([isinstance(each, Size) or build.is_call(each, "cast", "multiply") for each in walk(value)])


def _without_idle_guard(node: Expression) -> Expression | None:
    """A length, and one over it, are finite and not zero wherever there are entries to compute."""
    match node:
        case Call("mul_no_nan", (value, Call("divide", (Constant(1), count)))) if _is_count(count):
            return build.call("divide", value, count)
    return None


def _is_worth_its_name(statement: Define) -> bool:
    operations = [each for each in walk(statement.body) if isinstance(each, Call) and each.function != "cast"]
    if isinstance(statement.body, Reduce):
        return False
    is_whole = set(statement.body.free) == set(statement.indices) and len(operations) > 1
    return is_whole and statement.body.dtype == statement.target.dtype and statement.body.dtype.kind in "fc"


def _is_mere_scaling(statement: Define, readings: int) -> bool:
    """Whether it only negates a tensor, or divides one by a count and is read once."""
    value = statement.body.children[0] if build.is_call(statement.body, "negative") else statement.body
    if build.is_call(value, "divide") and _is_count(value.children[1]) and readings == 1:
        value = value.children[0]
    return isinstance(value, Load) and value.subscripts == statement.indices and value.dtype.kind in "fc"


def _with_signs_and_halves_in_front(node: Expression) -> Expression | None:
    """`b - a` for `-a + b`, and `0.5*a/b` for `0.5*(a/b)`. Neither changes a bit."""
    match node:
        case Call("add", (Call("negative") as first, second, *rest)) if node.dtype.kind in "fc":
            return None if build.is_call(second, "negative") else build.add(second, first, *rest)
        case Call("multiply", (Constant(0.5 | 2) as scale, Call("divide", (dividend, divisor)))):
            scaled = build.multiply(scale, dividend)
            return build.call("divide", _with_signs_and_halves_in_front(scaled) or scaled, divisor)
    return None


def _with_roots_named(routine: Routine) -> Routine:
    """A name rounds a float16, so the root may be only a factor or a divisor, and nothing may seek a tie."""
    if any([build.is_call(n, "equal") for each in all_statements(routine.statements) for n in each.nodes]):
        return routine
    uses, block = _occurrences(routine), Block.beside(routine)
    others = [node for node in uses if not build.is_call(node, "multiply", "divide", "mul_no_nan")]
    operands = {child for node in others for child in node.children}
    operands.update([each.body for each in routine.statements])
    names: dict[Expression, Load] = {}
    for statement in routine.statements:
        for node in statement.nodes:
            if uses[node] >= _OFTEN and node not in names and node not in operands and _is_plain_root(node):
                names[node] = block.store(node, "root")
        block.statements.append(_rewritten(statement, names.get))
    return routine.with_statements(block.statements)


def _is_plain_root(node: Expression) -> bool:
    read = loads(node) if build.is_call(node, "sqrt", "rsqrt", "cbrt") else []
    are_plain = all([isinstance(each, Index) for load in read for each in load.subscripts])
    return are_plain and any([load.dtype.kind in "fc" and load.free == node.free for load in read])
