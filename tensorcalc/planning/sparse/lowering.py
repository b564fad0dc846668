"""A bound routine with sparse inputs as one that takes their values and their positions.

`y[i] := A[i,j]*x[j]` becomes `y[row[e]] += A[e]*x[column[e]]`. All later passes see only that, so gradients,
loops and kernels need nothing of their own.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from tensorcalc.binding.bind import Bound
from tensorcalc.binding.environment import ANY, InputType
from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import Expression, Index, Load, Reduce, Tensor
from tensorcalc.language.flatten import flatten
from tensorcalc.language.liveness import without_dead_statements
from tensorcalc.language.positions import SORTED
from tensorcalc.language.rewriting import fresh_indices, rewrite, substitute
from tensorcalc.language.scans import close, opened
from tensorcalc.language.shapes import size, volume
from tensorcalc.language.simplify import can_inline
from tensorcalc.language.sizes import symbol
from tensorcalc.language.statements import (
    Define,
    Routine,
    Scan,
    Scatter,
    Statement,
    all_statements,
    scans_by_call,
    whole_reads,
    with_tensors,
)
from tensorcalc.language.traversal import loads, walk
from tensorcalc.planning.ordering import factors_of, order_products
from tensorcalc.planning.sparse.dense import LARGEST_WHOLE, DenseReader
from tensorcalc.planning.sparse.patterns import OnPattern, Pattern
from tensorcalc.planning.sparse.sampling import Sample, is_factor, is_linear, samples
from tensorcalc.planning.sparse.turning import add_by_rows, with_rows_first

#: A constant's zeros are skipped in a statement of so many points.
_LEAST_FOR_CONSTANTS = 2**14


def with_stored_entries(bound: Bound, types: Mapping[str, InputType]) -> Bound:
    """The values take a sparse input's place, and the positions follow all the inputs."""
    routine, stored = bound.routine, dict[Tensor, OnPattern]()
    place = sum([kind.shape.count(ANY) + kind.is_size for kind in types.values()])
    for tensor in routine.inputs:
        if storage := types[tensor.name].storage:
            count = symbol(place) if storage.entries == ANY else storage.entries
            place += storage.entries == ANY
            stored[tensor] = _stored_input(tensor, types[tensor.name], build.integer(count))
    patterns = [each.pattern for each in stored.values()]
    inputs = [stored[each].values if each in stored else each for each in routine.inputs]
    inputs += [tensor for pattern in patterns for tensor in pattern.coordinates]
    sparse_results = _sparse_results(routine, {each for each in stored if _keeps_results(types[each.name])})
    routine = flatten(routine)
    lowerer = _Lowerer(Block([each.name for each in (*routine.tensors, *inputs)]), stored)
    lowerer.add_all(routine.statements)
    results = {n: name for n, name in sparse_results.items() if lowerer.lies_as(routine.outputs[n], name)}
    outputs = [
        stored[each].values if n in results else lowerer.whole(each) for n, each in enumerate(routine.outputs)
    ]
    updates = {name: lowerer.whole(tensor) for name, tensor in bound.updates.items()}
    lowered = Routine(tuple(inputs), tuple(lowerer.block.statements), (*outputs, *updates.values()))
    lowered = replace(without_dead_statements(lowered), outputs=tuple(outputs))
    made = {each.target.name for each in all_statements(lowered.statements)}
    notes = [note for name, note in lowerer.notes.items() if name in made]
    distinct = frozenset([*results.values(), *[each.name for each in lowerer.distinct]])
    return Bound(lowered, updates, bound.ranges, results, distinct, tuple(dict.fromkeys(notes)))


def _keeps_results(kind: InputType) -> bool:
    return bool(kind.storage and kind.storage.keeps_results)


def _stored_input(tensor: Tensor, kind: InputType, count: Expression) -> OnPattern:
    assert kind.storage
    axes, major, coordinates = range(len(tensor.shape)), kind.storage.major, []
    for axis in axes:
        name, length = f"{tensor.name}.{axis}", count
        if axis == major:
            name, length = SORTED + name, build.add(count, tensor.shape[axis], 1)
        coordinates.append(Tensor(name, (length,), kind.storage.dtype))
    order = tuple(sorted(axes, key=lambda axis: axis != major))
    entry = Index(f"{tensor.name}.entry", count)
    pattern = Pattern(tensor.name, tensor.shape, entry, tuple(coordinates), order, kind.storage.is_optional)
    return OnPattern(pattern, tuple(axes), Tensor(tensor.name, (count,), tensor.dtype))


def _sparse_results(routine: Routine, inputs: set[Tensor]) -> dict[int, str]:
    """For each result that has just the subscripts of a sparse factor, that input's name."""
    formulas = {each.target: each for each in routine.statements if isinstance(each, Define)}
    found = {place: each.name for place, each in enumerate(routine.outputs) if each in inputs}
    for place, own in enumerate(map(formulas.get, routine.outputs)):
        for load in reversed(own.loads) if own else ():
            if own and load.tensor in inputs and load.subscripts == own.indices and is_factor(own.body, load):
                found[place] = load.tensor.name
    return found


@dataclass(slots=True)
class _Lowerer(DenseReader):
    #: Of the dense tensors. Where only a sample of one is read, its formula stands for it.
    formulas: dict[Tensor, Define] = field(default_factory=dict)

    def lies_as(self, tensor: Tensor, name: str) -> bool:
        own = self.stored.get(tensor)
        return bool(own and own.pattern.name == name and own.axes == tuple(range(len(tensor.shape))))

    def add_all(self, statements: Sequence[Statement]) -> None:
        calls = scans_by_call(statements)
        for statement in statements:
            if isinstance(statement, Scan):
                if results := calls.pop(statement.call, None):
                    self._add_recurrence(results)
                continue
            read = {each: self.whole(each) for each in whole_reads(statement)}
            if isinstance(statement, Scatter):
                self._add(replace(statement, base=statement.base and read[statement.base]))
            elif isinstance(statement, Define):
                self._add(statement)
            else:
                self.block.statements.append(with_tensors(statement, read))

    def _add_recurrence(self, results: Sequence[Scan]) -> None:
        loop = opened(results, self.block)
        body = Routine((), tuple(loop.statements), ())
        inner = replace(self, block=self.block.within(), dense=dict(self.dense), formulas=dict(self.formulas))
        inner.add_all(inner._flat(body))
        carries = [
            each._replace(initial=self.whole(each.initial), after=inner.whole(each.after))
            for each in loop.carries
        ]
        stacks = [each._replace(entry=inner.whole(each.entry)) for each in loop.stacks]
        opened_body = replace(loop, carries=carries, stacks=stacks, statements=inner.block.statements)
        close(
            replace(opened_body, statements=without_dead_statements(opened_body.body).statements), self.block
        )

    def _flat(self, routine: Routine) -> list[Statement]:
        """Its statements with a reduction only as a whole body, and with new tensors under names of ours."""
        own, names = {each.target for each in routine.statements}, dict[Tensor, Tensor]()
        statements = []
        for statement in flatten(routine).statements:
            if (old := statement.target) not in own or old.name.startswith("#"):
                names[old] = self.block.tensor("t", old.shape, old.dtype)
            statements.append(with_tensors(statement, names))
        return statements

    def _add(self, statement: Define | Scatter) -> None:
        statement = statement.map(partial(rewrite, rule=self._through_large))
        body, is_sum = statement.body, isinstance(statement, Define) or statement.combine == "sum"
        is_summed = isinstance(body, Reduce) and body.reduction == "sum"
        term, summed = (body.body, body.indices) if is_summed and isinstance(body, Reduce) else (body, ())
        found = self._samples(term, statement.indices, summed) if is_sum and body.dtype.kind != "b" else []
        if summed and isinstance(statement, Define) and self._splits(statement, term, summed, found):
            return
        if found:
            self._add_sampled(statement, term, summed, found[0])
            return
        if isinstance(statement, Define):
            self.formulas[statement.target] = statement
            if self.add_by_blocks(statement):
                return
        self.block.statements.append(statement.map(self.with_dense_reads))

    def _through_large(self, node: Expression) -> Expression | None:
        """An entrywise formula of a large sparse tensor is not stored, so its readers can work by blocks."""
        own = self.formulas.get(node.tensor) if isinstance(node, Load) else None
        if not (own and isinstance(node, Load)) or self.stored.keys().isdisjoint(own.reads):
            return None
        is_large = not isinstance(own.body, Reduce) and size(own.target) > LARGEST_WHOLE
        return own.at(node.subscripts) if is_large and can_inline(node.tensor, node.subscripts) else None

    def _samples(self, term: Expression, kept: Sequence[Index], summed: Sequence[Index]) -> list[Sample]:
        if self.stored.keys().isdisjoint([load.tensor for load in loads(term)]) or set(kept) & set(summed):
            return []
        points = volume((*kept, *summed))
        return [
            each
            for each in samples(term, self.stored)
            if points >= (_LEAST_FOR_CONSTANTS if each.pattern.is_optional else 1)
            and set(each.values) <= {*kept, *summed}
        ]

    def _splits(
        self, statement: Define, term: Expression, summed: Sequence[Index], found: Sequence[Sample]
    ) -> bool:
        """Give each sparse tensor a sum of its own in `A[i,j]*x[j] + B[i,j]*y[j]` or `A[i,j]*B[j,k]*x[k]`."""
        if (
            not found
            and build.is_call(term, "add")
            and any([self._samples(each, statement.indices, summed) for each in term.children])
        ):
            parts = [build.reduce("sum", summed, each) for each in term.arguments]
            routine = Routine((), (replace(statement, body=build.add(*parts)),), ())
        elif (
            len({frozenset(each.values) for each in found}) > 1
            and len([n for n in factors_of(term)[1] if n.free]) > 2
        ):
            # The tensors that ordering adds must not take the name of one that the statement reads.
            ordered = order_products(Routine(statement.reads, (statement,), ()), None, [])
            if len(ordered.statements) == 1:
                return False
            names = {
                each.target: self.block.tensor("t", each.target.shape, each.target.dtype)
                for each in ordered.statements[:-1]
            }
            routine = Routine((), tuple([with_tensors(each, names) for each in ordered.statements]), ())
        else:
            return False
        self.add_all(self._flat(replace(routine, inputs=statement.reads)))
        return True

    def _add_sampled(
        self, statement: Define | Scatter, term: Expression, summed: Sequence[Index], sample: Sample
    ) -> None:
        pattern, target = sample.pattern, statement.target
        term = self._with_formulas(term, sample)
        own = [each for each in loads(term) if sample.holds(each, self.stored.get(each.tensor))]
        if not is_linear(term, own):
            self.distinct.add(pattern)

        def by_entry(node: Expression) -> Expression | None:
            if not (isinstance(node, Load) and node in own):
                return None
            stored = self.stored[node.tensor]
            return Load(stored.values, (pattern.entry, *stored.dense_part(node.subscripts)))

        term = with_rows_first(rewrite(term, by_entry), sample, self.stored, self.block)
        term = self.with_dense_reads(substitute(term, sample.values))
        if sample.conditions:
            term = build.where(build.conjunction(sample.conditions), term, build.constant(0, term.dtype))
        rest = [index for index in summed if index not in sample.values]
        kept = [index for index in statement.indices if index not in sample.values]
        place = self.with_dense_reads(substitute(Load(target, statement.subscripts), sample.values))
        if isinstance(statement, Define) and len(kept) == len(statement.indices):
            self.block.statements.append(
                replace(statement, body=build.reduce("sum", [pattern.entry, *rest], term))
            )
        elif (
            isinstance(statement, Define)
            and not sample.conditions
            and set(sample.values) <= set(statement.indices)
        ):
            values = self.block.define(target.name, (pattern.entry, *kept), build.reduce("sum", rest, term))
            self.stored[target] = OnPattern(
                pattern, tuple(map(statement.indices.index, sample.subscripts)), values
            )
        else:
            base, total = getattr(statement, "base", None), build.reduce("sum", rest, term)
            add_by_rows(
                Scatter(target, base, place.children, (pattern.entry, *kept), total), sample, self.block
            )

    def _with_formulas(self, term: Expression, sample: Sample) -> Expression:
        """With the formula of each tensor that has many more entries than the sample reads."""

        def rule(node: Expression) -> Expression | None:
            own = self.formulas.get(node.tensor) if isinstance(node, Load) else None
            if not (own and isinstance(node, Load) and can_inline(node.tensor, node.subscripts)):
                return None
            followed = [index for index in node.free if index in sample.values]
            is_sampled = len(followed) > 1 and volume(followed) > 4 * sample.pattern.entry.length
            if not is_sampled:
                return None
            # An index that the formula reduces must not pass for the sample's index of the same name.
            return rewrite(_with_other_locals(own.at(node.subscripts), sample), rule)

        return rewrite(term, rule)


def _with_other_locals(formula: Expression, sample: Sample) -> Expression:
    """A flat formula whose reduction has none of the sample's indices."""
    if not isinstance(formula, Reduce) or sample.values.keys().isdisjoint(formula.indices):
        return formula
    taken = [*sample.values, *formula.indices, *[node for node in walk(formula) if isinstance(node, Index)]]
    own = fresh_indices(formula.indices, taken)
    return Reduce(
        formula.reduction, own, substitute(formula.body, dict(zip(formula.indices, own, strict=True)))
    )
