"""Finds cheaper forms of a summed product than any order of its factors gives.

A bracket of products is multiplied out, and a product moves to the short side of a gather, a scatter or
a sliding window.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import BOOLEAN, Expression, Index, Load, Reduce, Tensor, free_indices
from tensorcalc.language.positions import is_padded, linear, padding, unwrapped
from tensorcalc.language.rewriting import fresh_index, rewrite
from tensorcalc.language.shapes import covers, volume
from tensorcalc.language.sizes import typical
from tensorcalc.language.statements import Define, Routine, Scatter, Statement
from tensorcalc.language.traversal import walk
from tensorcalc.planning.lowering import guarded
from tensorcalc.planning.ordering import factors_of, is_safe_to_split
from tensorcalc.planning.paths import find_path

_LEAST_POINTS = 2**15
#: These keep planning quick.
_MOST_FACTORS, _MOST_FORMS = 7, 200
#: A new form has to take this many times less work.
_GAIN = 2
#: An entry that is gathered, scattered or worked out by a loop costs as much as these many multiply-adds.
_PER_ENTRY = 4


class _Form(NamedTuple):
    work: float
    #: Adds the statements that it needs, and gives the formula. None if it is the product as it stands.
    write: Callable[[], Expression] | None = None


def regrouped(routine: Routine) -> Routine:
    readers = Counter([load.tensor for statement in routine.statements for load in statement.loads])
    regrouper = _Regrouper(Block.beside(routine))
    for statement in routine.statements:
        if _may_gain(statement, regrouper.formulas):
            regrouper.forms_tried = 0
            statement = regrouper.scattered_early(statement).map(partial(rewrite, rule=regrouper.rule))
        is_plain = not any([isinstance(node, Reduce) for node in statement.nodes])
        if isinstance(statement, Define) and is_plain and readers[statement.target] == 1:
            regrouper.formulas[statement.target] = statement
        regrouper.block.statements.append(statement)
    return routine.with_statements(regrouper.block.statements)


def _may_gain(statement: Statement, formulas: Collection[Tensor]) -> bool:
    return any([isinstance(node, Reduce) for node in statement.nodes]) and (
        any([build.is_call(node, "add") for node in statement.nodes])
        or any([tensor in formulas for tensor in statement.reads])
        or any(map(_picks, [Load(statement.target, statement.subscripts), *statement.loads]))
    )


def _picks(factor: Expression) -> dict[Expression, Expression]:
    """The subscripts that index arrays give, each with the length of its axis."""
    if not isinstance(factor, Load) or any(map(is_padded, factor.subscripts)):
        return {}
    pairs = zip(factor.subscripts, factor.tensor.shape, strict=True)
    return {each: n for each, n in pairs if each.free and not linear(unwrapped(each)).is_checked}


def _windows(factor: Expression) -> dict[Expression, Expression]:
    """Likewise the subscripts such as `i + a` that slide over all of their axes."""
    if not isinstance(factor, Load) or padding(factor.subscripts):
        return {}

    def slides(subscript: Expression, length: int) -> bool:
        form = linear(unwrapped(subscript))
        is_window = (
            len(form.terms) > 1 and form.is_affine and all([n in (1, -1) for n in form.terms.values()])
        )
        return is_window and form.bounds()[0] <= 0 and form.bounds()[1] >= length - 1

    axes = zip(factor.subscripts, factor.tensor.shape, factor.tensor.lengths, strict=True)
    return {each: extent for each, extent, length in axes if slides(each, length)}


def _summed(indices: Sequence[Index], factors: Sequence[Expression]) -> Expression:
    return build.reduce("sum", indices, build.multiply(*factors))


def _entries(indices: Sequence[Index]) -> int:
    return max(1, typical(volume(indices)))


def work_of(summed: Collection[Index], factors: Sequence[Expression]) -> float:
    """In the best order. It counts multiply-adds, and the entries of each factor that has to be made."""
    total = sum([_entries(each.free) for each in factors if _picks(each) or not isinstance(each, Load)])
    indices = free_indices(factors)
    operands = [frozenset(map(indices.index, each.free)) for each in factors if each.free]
    kept = frozenset([label for label, index in enumerate(indices) if index not in summed])
    lengths, work = [_entries([index]) for index in indices], _PER_ENTRY * total
    for step in find_path(operands, kept, lengths, None) if operands else ():
        labels = frozenset[int]().union(*[operands.pop(place) for place in sorted(step, reverse=True)])
        operands.append(labels & kept.union(*operands))
        work += sum([math.prod([lengths[label] for label in each]) for each in (labels, operands[-1])])
    return work


@dataclass(slots=True)
class _Regrouper:
    block: Block
    #: The tensors that are read once, and have no reduction. Their formulas may stand for them.
    formulas: dict[Tensor, Define] = field(default_factory=dict)
    forms_tried: int = 0

    def rule(self, node: Expression) -> Expression | None:
        factors = _factors_of_a_sum(node)
        if not (factors and isinstance(node, Reduce)):
            return None
        write = self._cheapest(node.indices, factors).write
        return write() if write else None

    def _cheapest(self, summed: Sequence[Index], factors: Sequence[Expression]) -> _Form:
        self.forms_tried += 1
        if sum([bool(each.free) for each in factors]) > _MOST_FACTORS or self.forms_tried > _MOST_FORMS:
            return _Form(math.inf)
        work = work_of(summed, factors)
        others = [*self._multiplied_out(summed, factors), *self._gathered_late(summed, factors)]
        best = min(others, key=lambda form: form.work, default=_Form(math.inf))
        return best if _GAIN * best.work < work else _Form(work)

    def _of_product(self, summed: Sequence[Index], factors: Sequence[Expression]) -> _Form:
        """The cheapest form, which can be written even if it is the plain one."""
        _, negated, _ = build.split_coefficient(product := build.multiply(*factors))
        function, own = factors_of(product.children[0] if negated else product)
        work, write = self._cheapest(summed, own if function == "multiply" else factors)
        sign = -1 if negated and function == "multiply" else 1
        return _Form(work, lambda: build.multiply(sign, write()) if write else _summed(summed, factors))

    def _multiplied_out(self, summed: Sequence[Index], factors: Sequence[Expression]) -> Iterator[_Form]:
        for place, factor in enumerate(factors):
            others = [*factors[:place], *factors[place + 1 :]]
            if isinstance(factor, Load) and factor.tensor in self.formulas:
                if covers(factor.tensor, factor.subscripts):
                    formula = self.formulas[factor.tensor].at(factor.subscripts)
                    yield self._of_product(summed, [*others, formula])
            elif build.is_call(factor, "add") and is_safe_to_split(factor):
                terms = [self._of_product(summed, [*others, term]) for term in factor.arguments]
                yield _Form(sum([each.work for each in terms]), partial(_total, terms))

    def _gathered_late(self, summed: Sequence[Index], factors: Sequence[Expression]) -> Iterator[_Form]:
        """`H[s[e],d]*W[d,k]` as the rows `s[e]` of `H[n,d]*W[d,k]`."""
        picks = list(dict.fromkeys([pair for factor in factors for pair in _picks(factor).items()]))
        windows = [pair for factor in factors for pair in _windows(factor).items()]
        for chosen in filter(None, dict.fromkeys([*[(pair,) for pair in picks + windows], tuple(picks)])):
            rows = _rows_for(chosen, [*summed, *_all_indices(factors)])
            whole = [_unpicked(factor, rows) for factor in factors]
            changed = [new for new, old in zip(whole, factors, strict=True) if new is not old]
            lost = {index for pick, _ in chosen for index in pick.free}.difference(free_indices(changed))
            early = [each for each in whole if each.free and lost.isdisjoint(each.free)]
            late = [old for new, old in zip(whole, factors, strict=True) if new not in early]
            outside = free_indices([*late, *[pick for pick, _ in chosen]])
            first = [index for index in summed if index in free_indices(early) and index not in outside]
            if lost and first and len(early) > 1:
                kept = [index for index in free_indices(early) if index not in first]
                picked = {row: pick for (pick, _), row in rows.items()}
                subscripts = tuple([picked.get(index, index) for index in kept])
                table = Tensor("#table", tuple([index.extent for index in kept]), early[0].dtype)
                before, rest = self._of_product(first, early), [i for i in summed if i not in first]
                work = before.work + work_of(rest, [*late, Load(table, subscripts)])
                yield _Form(work, partial(self._from_table, before, kept, subscripts, rest, late))

    def _from_table(
        self,
        table: _Form,
        entry: Sequence[Index],
        subscripts: tuple[Expression, ...],
        summed: Sequence[Index],
        others: Sequence[Expression],
    ) -> Expression:
        load = Load(self.block.define("t", entry, _total([table])), subscripts)
        # A NaN in a row that is never picked, or off the band `t[i+a,i]`, must stay out of the gradients.
        is_band = len(load.free) < sum([len(each.free) for each in subscripts])
        pick = next(iter(_picks(load)), subscripts[0] if is_band else None)
        return _summed(summed, [*others, guarded(load, unwrapped(pick)) if pick else load])

    def scattered_early(self, statement: Statement) -> Statement:
        """`o[t[e],k] += m[e,d]*W[d,k]` as `a[t[e],d] += m[e,d]`, and then `a[n,d]*W[d,k]`."""
        body, place = statement.body, Load(statement.target, statement.subscripts)
        factors, picks = _factors_of_a_sum(body), _picks(place)
        if not (isinstance(statement, Scatter) and statement.combine == "sum" and isinstance(body, Reduce)):
            return statement
        rows = _rows_for(list(picks.items()), [*statement.indices, *_all_indices([body])])
        points, whole = free_indices(picks), _unpicked(place, rows)
        lost = [index for index in statement.indices if index not in whole.free]
        early = [each for each in factors if not set(lost).isdisjoint(each.free)]
        late = [each for each in factors if each not in early]
        first = [index for index in body.indices if index not in free_indices(late)]
        if not (picks and early and set(lost) <= set(points) and len(first) < len(body.indices)):
            return statement
        others = [index for index in free_indices([*early, *points]) if index not in (*first, *lost)]
        entry, rest = [*rows.values(), *others], [index for index in body.indices if index not in first]
        sums = Load(Tensor("#sums", tuple([index.extent for index in entry]), body.dtype), tuple(entry))
        work = work_of(first, early) + _PER_ENTRY * _entries([*lost, *others]) + work_of(rest, [sums, *late])
        as_it_is = self._cheapest(body.indices, factors).work + _PER_ENTRY * _entries(statement.indices)
        if _GAIN * work >= as_it_is:
            return statement
        total = self.block.scatter(
            "t", sums.tensor.shape, [*picks, *others], [*lost, *others], _summed(first, early)
        )
        # A row that nothing is added to stays zero, even if a late factor is infinite.
        marked = [*rows.values(), *[index for index in points if index not in lost]]
        shape = [index.extent for index in marked]
        count = self.block.scatter("count", shape, [*picks, *marked[len(rows) :]], points, build.ONE)
        is_hit = build.cast(Load(count, tuple(marked)), BOOLEAN)
        product = _summed(rest, [Load(total, tuple(entry)), *late])
        value = build.where(is_hit, product, build.constant(0, product.dtype))
        if not statement.base and whole.children == whole.free and covers(statement.target, whole.free):
            return Define(statement.target, whole.free, value)
        return replace(statement, subscripts=whole.children, indices=whole.free, body=value)


def _factors_of_a_sum(node: Expression) -> list[Expression]:
    """Nothing, unless it is a large sum of a plain product of floats."""
    if not (isinstance(node, Reduce) and node.reduction == "sum" and node.dtype.kind in "fc"):
        return []
    function, factors = factors_of(node.body)
    is_large = volume((*node.free, *node.indices)) >= _LEAST_POINTS
    return factors if function == "multiply" and is_large else []


def _total(forms: Sequence[_Form]) -> Expression:
    return build.add(*[form.write() for form in forms if form.write])


def _all_indices(roots: Sequence[Expression]) -> list[Index]:
    return [node for node in walk(*roots) if isinstance(node, Index)]


def _rows_for(
    picks: Sequence[tuple[Expression, Expression]], taken: Sequence[Index]
) -> dict[tuple[Expression, Expression], Index]:
    """For each subscript and the length of its axis, a new index over all of that axis."""
    rows: dict[tuple[Expression, Expression], Index] = {}
    for pick, length in picks:
        rows[pick, length] = fresh_index(Index("n", length), [*taken, *rows.values()])
    return rows


def _unpicked(factor: Expression, rows: dict[tuple[Expression, Expression], Index]) -> Expression:
    if not (isinstance(factor, Load) and (_picks(factor) or _windows(factor))):
        return factor
    pairs = zip(factor.subscripts, factor.tensor.shape, strict=True)
    return Load(factor.tensor, tuple([rows.get(pair, pair[0]) for pair in pairs]))
