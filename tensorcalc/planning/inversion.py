"""Turns scatters at shifted positions into gathers, which keep their sums in registers."""

from __future__ import annotations

from collections.abc import Sequence

from tensorcalc.language import build
from tensorcalc.language.expressions import Boundary, Expression, Index, Load, Reduce, Tensor, free_indices
from tensorcalc.language.positions import Linear, is_padded, linear, padding, tidy, unwrapped
from tensorcalc.language.rewriting import fresh_index, rewrite
from tensorcalc.language.shapes import size
from tensorcalc.language.statements import Define, Routine, Scatter
from tensorcalc.language.traversal import walk
from tensorcalc.planning.patterns import is_whole


def lower_rotations(routine: Routine) -> Routine:
    """`y[mod(i+c)] += x[i]` as `y[i] += x[mod(i-c)]`, which can be fused with its neighbours."""
    return routine.with_statements(
        [(isinstance(each, Scatter) and _unrotated(each)) or each for each in routine.statements]
    )


def _unrotated(statement: Scatter) -> Define | None:
    shifts: dict[Expression, int] = {}
    for subscript, length in zip(statement.subscripts, statement.target.shape, strict=True):
        form = linear(
            subscript.position if isinstance(subscript, Boundary) and subscript.kind == "mod" else subscript
        )
        index = next(iter(form.terms), None)
        if not (isinstance(index, Index) and form.terms == {index: 1} and index.extent is length):
            return None
        shifts[index] = form.offset
    if statement.combine != "sum" or not len(shifts) == len(statement.subscripts) == len(statement.indices):
        return None

    def is_moved(subscript: Expression, length: Expression) -> bool:
        return isinstance(subscript, Index) and bool(shifts.get(subscript)) and subscript.extent is length

    def rule(node: Expression) -> Expression | None:
        if not isinstance(node, Load):
            return None
        subscripts = [
            Boundary("mod", build.add(each, -shifts[each])) if is_moved(each, length) else each
            for each, length in zip(node.subscripts, node.tensor.shape, strict=True)
        ]
        return Load(node.tensor, tuple(subscripts))

    # A shifted index may stand only as a whole subscript, over a whole axis.
    for node in walk(statement.body):
        lengths = node.tensor.shape if isinstance(node, Load) else [node] * len(node.children)
        hides = isinstance(node, Reduce) and any(shifts.get(index) for index in node.indices)
        if hides or any(
            shifts.get(child) and not is_moved(child, n)
            for child, n in zip(node.children, lengths, strict=True)
        ):
            return None
    if shifts.get(statement.body):
        return None
    indices = free_indices(shifts)
    before = [Load(statement.base, indices)] if statement.base else []
    return Define(statement.target, indices, build.add(*before, rewrite(statement.body, rule)))


def as_correlation(statement: Scatter) -> tuple[Define, Tensor] | None:
    """`y[i+k] += x[i]*w[k]` as `y[p] := x[pad(p-k)]*w[k]`, and `w`: they are equal only if that is finite."""
    body = statement.body
    summed, product = (
        (body.indices, body.body) if isinstance(body, Reduce) and body.reduction == "sum" else ((), body)
    )
    constants, negated, factors = build.split_coefficient(product)
    loads = sorted([each for each in factors if isinstance(each, Load)], key=lambda each: size(each.tensor))
    if statement.combine != "sum" or product.dtype.kind not in "fc" or not len(loads) == len(factors) == 2:
        return None
    weights, signal = loads
    solved = _solved(statement, signal, weights, summed) if is_whole(signal) else None
    if solved is None or padding(weights.subscripts) or not set(summed).isdisjoint(statement.indices):
        return None
    entry, positions = solved
    taps = [index for index in statement.indices if index not in entry and index not in positions]
    if not taps:
        return None
    shifted = Load(signal.tensor, tuple([positions.get(each, each) for each in signal.subscripts]))
    total = build.reduce("sum", [*summed, *taps], build.multiply(shifted, weights))
    before = [Load(statement.base, entry)] if statement.base else []
    body = build.add(*before, build.multiply(*constants, -1 if negated else 1, total))
    return Define(statement.target, entry, body), weights.tensor


def _solved(
    statement: Scatter, signal: Load, weights: Load, summed: Sequence[Index]
) -> tuple[tuple[Index, ...], dict[Expression, Expression]] | None:
    """An index for each axis of the target, and the signal's shifted indices in terms of those."""
    entry: list[Index] = []
    positions: dict[Expression, Expression] = {}
    for subscript, length in zip(statement.subscripts, statement.target.shape, strict=True):
        if isinstance(subscript, Index) and subscript.extent is length and subscript not in entry:
            entry.append(subscript)
            continue
        form = linear(unwrapped(subscript) if is_padded(subscript) else subscript)
        moving = [i for i in signal.free if form.terms.get(i) == 1 and i not in weights.free]
        others = Linear({term: n for term, n in form.terms.items() if term not in moving}, form.offset)
        if not form.is_affine or len(moving) != 1 or any(term not in weights.free for term in others.terms):
            return None
        if moving[0] in positions:
            return None
        entry.append(fresh_index(Index(moving[0].name, length), [*statement.indices, *summed, *entry]))
        positions[moving[0]] = Boundary("pad", tidy(build.subtract(entry[-1], others.expression())))
    return (tuple(entry), positions) if positions.keys().isdisjoint(entry) else None
