"""Reverse mode: the statements that give a routine's gradients."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from tensorcalc.binding.along import is_one_axis, whole_softmax
from tensorcalc.binding.promotion import gradient_type, sum_type
from tensorcalc.calculus.activity import active_tensors
from tensorcalc.calculus.chain_rule import Cotangent, cotangents_of_loads
from tensorcalc.calculus.lengthwise import (
    cotangent_of_scores,
    cotangents_of_operands,
    product_of_colliding,
    with_sorts_as_gathers,
)
from tensorcalc.calculus.log_sums import shifted_terms
from tensorcalc.calculus.matrices import cotangents_of_matrices
from tensorcalc.calculus.recurrences import Seeds, Swept, reverse
from tensorcalc.calculus.signs import never_negative
from tensorcalc.calculus.spectral.expansions import expanded_sum, gradient_of_values
from tensorcalc.calculus.spectral.terms import Spectra
from tensorcalc.errors import InputError
from tensorcalc.language import build
from tensorcalc.language.along import SOFTMAXES
from tensorcalc.language.blocks import Block, embed_diagonals
from tensorcalc.language.expressions import (
    Call,
    Constant,
    Expression,
    Index,
    Load,
    Reduce,
    Tensor,
)
from tensorcalc.language.flatten import flatten, shallow
from tensorcalc.language.matrix_functions import MATRIX_FUNCTIONS
from tensorcalc.language.positions import is_padded, without_fill
from tensorcalc.language.reusing import without_reuse
from tensorcalc.language.rewriting import fresh_indices, substitute
from tensorcalc.language.shapes import axis_indices, covers
from tensorcalc.language.statements import (
    Define,
    Factor,
    Lengthwise,
    Loop,
    Routine,
    Scan,
    Scatter,
    Statement,
    factor_types,
    factors_by_call,
    scans_by_call,
)
from tensorcalc.language.traversal import walk
from tensorcalc.language.winners import with_stored_contestants


def with_gradients(
    routine: Routine, wrt: Sequence[Tensor], cotangents: Sequence[Tensor | None], as_text: bool = False
) -> Routine:
    """A routine that also takes `cotangents`, one an output, and also returns the gradients to `wrt`."""
    inputs = tuple(dict.fromkeys([*routine.inputs, *[each for each in cotangents if each]]))
    swept = _swept(Routine(inputs, routine.statements, routine.outputs), wrt, Seeds(cotangents, {}), as_text)
    block = Block.beside(Routine(inputs, tuple(swept.statements), ()))
    gradients = [_gradient(tensor, swept.sums.get(tensor), block) for tensor in wrt]
    return Routine(inputs, (*swept.statements, *block.statements), (*routine.outputs, *gradients))


def _swept(routine: Routine, wrt: Collection[Tensor], seeds: Seeds, as_text: bool) -> Swept:
    """The routine's statements, and after them those of its backward pass."""
    routine = with_sorts_as_gathers(flatten(without_reuse(routine)))
    routine = _with_all_factors(with_stored_contestants(shallow(routine)))
    constants = {each.target: each.body for each in routine.statements if _is_constant(each)}
    active = active_tensors(routine.statements, wrt)
    sweep = _Sweep(
        Block.beside(routine),
        active,
        constants,
        Spectra.of(routine.statements, active),
        never_negative(routine.statements),
        as_text,
        dict(seeds.sums),
    )
    for output, cotangent in zip(routine.outputs, seeds.cotangents, strict=True):
        if cotangent and output in sweep.active:
            sweep.add_whole(output, cotangent, cotangent in seeds.guarded)
    factors, scans = factors_by_call(routine.statements), scans_by_call(routine.statements)
    forward: list[Statement] = []
    for statement in reversed(routine.statements):
        # Nothing before a call's first result reads any of them, so there their cotangents are complete.
        if isinstance(statement, Scan):
            if statement is scans[statement.call][0]:
                forward += reversed(sweep.through_scan(scans[statement.call], seeds.tables))
            continue
        forward.append(statement)
        if isinstance(statement, Lengthwise):
            if statement.target in sweep.sums:
                sweep.through_running(statement)
        elif isinstance(statement, Factor):
            if statement is factors[statement.call][0]:
                sweep.through_factors(factors[statement.call])
        elif statement.target in sweep.sums:
            assert not isinstance(statement, Loop), "slices are made after deriving"
            sweep.through_formula(statement)
    return Swept([*reversed(forward), *sweep.block.statements], sweep.sums, sweep.guarded)


def _with_all_factors(routine: Routine) -> Routine:
    """The rule of a matrix function needs all of its factors, used or not."""
    block, calls = Block.beside(routine), factors_by_call(routine.statements)
    for statement in routine.statements:
        if type(statement) is not Factor:
            block.statements.append(statement)
        elif statement.call in calls:
            own = calls.pop(statement.call)
            names = list(MATRIX_FUNCTIONS[statement.function].factors)
            for part, kind in enumerate(factor_types(statement.function, statement.operands)):
                first, *twins = [each for each in own if each.part == part] or [
                    replace(statement, target=block.tensor(names[part], *kind), part=part)
                ]
                block.statements.append(first)
                entry = axis_indices(first.target.shape)
                copies = [Define(each.target, entry, Load(first.target, entry)) for each in twins]
                block.statements += copies
    return routine.with_statements(block.statements)


def _gradient(tensor: Tensor, total: Tensor | None, block: Block) -> Tensor:
    name, entry, dtype = f"d{tensor.name}", axis_indices(tensor.shape), gradient_type(tensor.dtype)
    if total is None:
        return block.full(name, tensor.shape, 0, dtype)
    return total if total.dtype == dtype else block.define(name, entry, build.cast(Load(total, entry), dtype))


def cotangents_for(routine: Routine) -> tuple[Tensor, ...]:
    """New tensors, one an output, with the outputs' shapes."""
    block = Block.beside(routine)
    return tuple(
        block.tensor(f"d{each.name}", each.shape, gradient_type(each.dtype)) for each in routine.outputs
    )


def _is_constant(statement: Statement) -> bool:
    return isinstance(statement, Define) and isinstance(statement.body, Constant)


@dataclass(slots=True)
class _Sweep:
    block: Block
    active: set[Tensor]
    #: The tensors that hold one number throughout.
    constants: Mapping[Tensor, Expression]
    spectra: Spectra
    never_negative: set[Tensor]
    #: Whether the result is only ever printed, and so may have `softmax` as a statement.
    as_text: bool
    #: For each tensor, the sum of the cotangents that have reached it so far.
    sums: dict[Tensor, Tensor] = field(default_factory=dict)
    guarded: set[Tensor] = field(default_factory=set)
    #: The tensors that have got a cotangent from a formula.
    read: set[Tensor] = field(default_factory=set)

    def through_scan(self, results: Sequence[Scan], tables: Collection[Tensor]) -> Sequence[Statement]:
        """Returns the statements that take the place of `results`, and save what the backward pass needs."""
        if not any([each.target in self.sums for each in results]):
            return results
        reversal = reverse(
            results,
            Swept((), self.sums, self.guarded),
            self.active,
            tables,
            self.block,
            partial(_swept, as_text=self.as_text),
        )
        for operand, gradient, is_guarded in reversal.gradients:
            if operand in self.active:
                self.add_whole(operand, gradient, is_guarded)
        return reversal.forward

    def through_formula(self, statement: Define | Scatter) -> None:
        """A sum over eigenvectors is differentiated by way of a formula that holds at any gap."""
        inner = self.block.within()
        formula = expanded_sum(inner, statement, self.spectra)
        if formula is None:
            self.through(statement)
            return
        value = inner.define(statement.target.name, formula.free, formula)
        reads = tuple({each: None for own in inner.statements for each in own.reads})
        first = len(self.block.statements)
        (value,) = self.block.include(shallow(flatten(Routine(reads, tuple(inner.statements), (value,)))))
        added = self.block.statements[first:]
        self.active = active_tensors(added, self.active)
        self.through(replace(statement, body=Load(value, formula.free)))
        for each in reversed(added):
            if isinstance(each, Define | Scatter) and each.target in self.sums:
                self.through(each)

    def through(self, statement: Define | Scatter) -> None:
        target = statement.target
        load = Load(self.sums[target], without_fill(statement.subscripts))
        cotangent = Cotangent(load, target in self.guarded or any(map(is_padded, statement.subscripts)))
        body, indices, stored = statement.body, statement.indices, None
        if isinstance(statement, Scatter):
            cotangent = self._through_scatter(statement, cotangent)
        elif isinstance(body, Reduce):
            # A local index that hides one of the target's has to be told apart from it from here on.
            local = fresh_indices(body.indices, indices)
            inner = substitute(body.body, dict(zip(body.indices, local, strict=True)))
            cotangent = self._through_reduction(statement, Reduce(body.reduction, local, inner), cotangent)
            body, indices = inner, (*indices, *local)
        else:
            stored = Load(target, indices)
        by_tensor: dict[Tensor, list[tuple[Load, Cotangent]]] = {}
        for each in cotangents_of_loads(body, cotangent, self.active, stored, self.never_negative).items():
            by_tensor.setdefault(each[0].tensor, []).append(each)
        self.read.update(by_tensor)
        for tensor, parts in by_tensor.items():
            self._add(tensor, indices, parts)

    def through_running(self, statement: Lengthwise) -> None:
        entry = axis_indices(statement.target.shape)
        total = self.sums[statement.target]
        if statement.function in SOFTMAXES:
            cotangents = [cotangent_of_scores(self.block, statement, total, statement.target in self.guarded)]
        else:
            cotangents = cotangents_of_operands(self.block, statement, total)
        selects = statement.function in ("cummax", "cummin", *SOFTMAXES)
        is_guarded = selects or statement.target in self.guarded
        for operand, value in zip(statement.operands, cotangents, strict=True):
            if operand in self.active:
                self._add(operand, entry, [(Load(operand, entry), Cotangent(value, is_guarded))])

    def through_factors(self, statements: Sequence[Factor]) -> None:
        function, operands = statements[0].function, statements[0].operands
        factors = [each.target for each in statements]
        cotangents, is_guarded = list(map(self.sums.get, factors)), not self.guarded.isdisjoint(factors)
        if any(length is build.ZERO for operand in operands for length in operand.shape):
            return
        are_read = [each in self.read for each in factors]
        for place, total in enumerate(cotangents):
            if total and (gradient := gradient_of_values(self.block, factors[place], total, self.spectra)):
                self.add_whole(operands[0], gradient, is_guarded)
                cotangents[place], are_read[place] = None, False
        if any(cotangents):
            gradients = cotangents_of_matrices(self.block, function, operands, factors, cotangents, are_read)
            for operand, gradient in zip(operands, gradients, strict=False):
                if operand in self.active:
                    self.add_whole(operand, gradient, is_guarded)

    def add_whole(self, tensor: Tensor, cotangent: Tensor, guarded: bool = False) -> None:
        entry = axis_indices(cotangent.shape)
        self._add(tensor, entry, [(Load(tensor, entry), Cotangent(Load(cotangent, entry), guarded))])

    def _add(self, tensor: Tensor, indices: Sequence[Index], parts: Sequence[tuple[Load, Cotangent]]) -> None:
        """Accumulate each cotangent at the subscripts of its load, for every value of `indices`."""
        name, dtype = f"d{tensor.name}", sum_type(tensor)
        entry: Sequence[Index] = ()
        dense: list[Expression] = []
        scattered: list[tuple[Load, Expression]] = []
        for load, cotangent in parts:
            if cotangent.guarded:
                self.guarded.add(tensor)
            others = [index for index in indices if index not in load.free]
            value = build.cast(build.reduce("sum", others, cotangent.value), dtype)
            if covers(tensor, load.subscripts):
                own, value = embed_diagonals(load.subscripts, value)
                entry = entry or own
                dense.append(substitute(value, dict(zip(own, entry, strict=True))))
            else:
                scattered.append((load, value))
        if dense:
            before = [Load(self.sums[tensor], tuple(entry))] if tensor in self.sums else []
            total = self.block.tensor(name, tensor.shape, dtype)
            self.block.statements.append(Define(total, tuple(entry), build.add(*before, *dense)))
            self.sums[tensor] = total
        for load, value in scattered:
            base = self.sums.get(tensor, tensor.shape)
            self.sums[tensor] = self.block.scatter(
                name, base, without_fill(load.subscripts), load.free, value
            )

    def _through_reduction(self, statement: Define, node: Reduce, cotangent: Cotangent) -> Cotangent:
        result, term = Load(statement.target, statement.indices), node.body
        match node.reduction:
            case "sum":
                return cotangent
            case "prod":
                return cotangent.times(_product_of_others(term, node.indices, statement.indices))
            case "logsumexp" if self.as_text and is_one_axis(node.indices):
                weighted = cotangent.times(whole_softmax(self.block, "softmax", term, node.indices[0]))
                return Cotangent(weighted.value, weighted.guarded or _may_have_infinite_slope(term))
            case "logsumexp":
                # exp(term - result) would be off by the result's rounding, which grows with its size.
                weight = shifted_terms(node, self.block, is_derived=True)[1]
                total = self.block.store(build.reduce("sum", node.indices, weight), "total")
                divisor = build.where(build.call("equal", total, 0), 1, total)
                share = cotangent.times(build.call("divide", 1, divisor))
                shares = Load(self.block.define("share", statement.indices, share.value), statement.indices)
                weighted = Cotangent(shares, share.guarded).times(
                    build.where(build.call("equal", term, -math.inf), 0, weight)
                )
                return Cotangent(weighted.value, weighted.guarded or _may_have_infinite_slope(term))
        wins = build.cast(build.call("equal", term, result), cotangent.value.dtype)
        # Written as a statement of its own, the count would be an int64 array, and widen float32.
        share = cotangent.times(build.call("divide", 1, build.reduce("sum", node.indices, wins)))
        shares = Load(self.block.define("share", statement.indices, share.value), statement.indices)
        return _unless_beaten(node.reduction, term, result, shares)

    def _through_scatter(self, statement: Scatter, cotangent: Cotangent) -> Cotangent:
        """Pass the cotangent on to the base, and return that of the body."""
        block, target, base = self.block, statement.target, statement.base
        subscripts, indices, term = statement.subscripts, statement.indices, statement.body
        total, guarded = self.sums[target], target in self.guarded
        entry = axis_indices(target.shape)
        whole = Cotangent(Load(total, entry), guarded)
        if statement.combine in ("max", "min"):
            assert base is not None
            at_start = build.cast(build.call("equal", Load(base, entry), Load(target, entry)), total.dtype)
            wins = build.cast(build.call("equal", term, Load(target, subscripts)), total.dtype)
            count = Load(block.scatter("ties", target.shape, subscripts, indices, wins), entry)
            # The identity that a new array starts from is no entry, and so takes no share in a tie.
            is_new = self.constants.get(base) is build.identity(statement.combine, base.dtype)
            ties = build.call("max" if is_new else "add", count, at_start)
            shares = block.define("share", entry, whole.times(build.call("divide", 1, ties)).value)
            whole = _unless_beaten(
                statement.combine, Load(base, entry), Load(target, entry), Load(shares, entry)
            )
            cotangent = _unless_beaten(
                statement.combine, term, Load(target, subscripts), Load(shares, subscripts)
            )
        elif statement.combine == "prod":
            assert base is not None
            ones = block.define("t", entry, build.constant(1, target.dtype))
            whole = whole.times(Load(block.scatter("t", ones, subscripts, indices, term, "prod"), entry))
            cotangent = cotangent.times(
                build.multiply(Load(base, subscripts), _colliding_product(statement, block))
            )
        elif statement.combine == "set" and base in self.active:
            zero = build.constant(0, total.dtype)
            whole = Cotangent(
                Load(block.scatter(total.name, total, subscripts, indices, zero, "set"), entry), True
            )
        if base is not None and base in self.active:
            self._add(base, entry, [(Load(base, entry), whole)])
        return cotangent


def _may_have_infinite_slope(term: Expression) -> bool:
    """Whether `term` is more than a sum of entries with constant coefficients: `x[i]/T` or `log(p[i])`."""
    return any(
        isinstance(node, Call)
        and node.function not in ("add", "negative", "cast")
        and not (node.function in ("multiply", "divide") and _is_scaling(node))
        for node in walk(term)
    )


def _is_scaling(node: Call) -> bool:
    varying = [argument for argument in node.arguments if not isinstance(argument, Constant)]
    return len(varying) == 1 and (node.function == "multiply" or varying[0] is node.arguments[0])


def _unless_beaten(reduction: str, term: Expression, result: Expression, share: Expression) -> Cotangent:
    # Testing for a loss, not for a win, keeps a NaN result from having a finite gradient.
    beaten = build.call("less" if reduction == "max" else "greater", term, result)
    return Cotangent(build.where(beaten, 0, share), guarded=True)


def _refuse_ellipsis(indices: Sequence[Index]) -> None:
    if any(index.is_ellipsis for index in indices):
        advice = "Name those axes, or use contract_grad, which knows the shapes."
        raise InputError("derive cannot write the gradient of a product over `...`", advice=advice)


def _product_of_others(term: Expression, indices: Sequence[Index], outer: Sequence[Index]) -> Expression:
    _refuse_ellipsis(indices)
    twins = dict(zip(indices, fresh_indices(indices, [*outer, *indices]), strict=True))
    same = build.conjunction(build.call("equal", twin, index) for index, twin in twins.items())
    return build.reduce("prod", list(twins.values()), build.where(same, 1, substitute(term, twins)))


def _colliding_product(statement: Scatter, block: Block) -> Expression:
    points = [index for index in statement.indices if index not in statement.subscripts]
    _refuse_ellipsis(points)
    return (
        product_of_colliding(block, statement, points) if points else build.constant(1, statement.body.dtype)
    )
