"""Writes one small statement, as loops whose innermost work is on whole registers."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any

from tensorcalc.language import build
from tensorcalc.language.expressions import (
    INTEGER,
    Boundary,
    Call,
    Constant,
    DType,
    Expression,
    Index,
    Load,
    Reduce,
    Tensor,
)
from tensorcalc.language.functions import FUNCTIONS
from tensorcalc.language.positions import Linear, inside, is_padded, linear, padding, resolved, unwrapped
from tensorcalc.language.shapes import volume
from tensorcalc.language.sizes import is_symbolic, same
from tensorcalc.language.statements import Define, Scatter, Statement
from tensorcalc.planning.costs import accumulator_type, bytes_of
from tensorcalc.planning.patterns import is_search
from tensorcalc.planning.windows import window_strides
from tensorcalc.targets.cpu.bodies.edges import with_edges_apart
from tensorcalc.targets.cpu.bodies.function import Draft, Site
from tensorcalc.targets.cpu.bodies.lanes import Lanes, Piece
from tensorcalc.targets.cpu.kernels import complexes
from tensorcalc.targets.cpu.kernels.complexes import Value
from tensorcalc.targets.cpu.kernels.memory import Run
from tensorcalc.targets.cpu.kernels.namespace import XP
from tensorcalc.targets.cpu.kernels.points import across_lanes, all_joined, joined, takes_the_lead
from tensorcalc.targets.cpu.kernels.vectors import Vector

#: A reduction is written out term by term up to this many instructions.
_MOST_UNROLLED = 400
#: The running totals of one reduction, in registers. Several hide the wait for each other's additions.
_TOTALS = 4
#: A single-precision sum of more terms is added up in double precision.
_SINGLE_TERMS = 512
#: An array this large is not in the nearest caches.
_FAR_BYTES = 2**20
#: A prefetch goes one step ahead, or about this many entries if a step takes only one.
_ENTRIES_AHEAD = 128


@dataclass(frozen=True, slots=True)
class _Spot:
    """A point, or as many along `vector` as `shape` has lanes in all."""

    positions: Mapping[Index, Vector]
    vector: Index | None = None
    shape: tuple[int, int] = (1, 1)
    values: dict[Expression, Value] = field(default_factory=dict)

    def at(self, index: Index, position: Vector) -> _Spot:
        # What does not depend on the index still holds.
        known = {node: value for node, value in self.values.items() if index not in node.free}
        return _Spot({**self.positions, index: position}, self.vector, self.shape, known)

    def inside(self, node: Reduce) -> _Spot:
        """With lanes only if the reduction differs among them."""
        return (
            _Spot(self.positions, self.vector, self.shape)
            if self.vector in node.free
            else _Spot(self.positions)
        )

    def along(self, index: Index, piece: Piece) -> _Spot:
        return _Spot(self.positions, index, (piece.lanes, piece.registers))


def write_statement(statement: Define | Scatter, draft: Draft, sites: Mapping[Tensor, Site]) -> None:
    """A scatter's target already holds its base."""
    for part in with_edges_apart(statement) if volume(statement.indices) else ():
        _Statement(draft, sites, Lanes(draft, sites, part)).write(part)


def window_site(statement: Statement, draft: Draft, sites: Mapping[Tensor, Site]) -> Site:
    """Where the box lies that a `View` stands for."""
    load = statement.body
    assert isinstance(load, Load)
    assert isinstance(statement, Define)
    corner = _Spot(dict.fromkeys(statement.indices, draft.integer(0)))
    pointer = _Statement(draft, sites, Lanes(draft, sites, statement)).entries(load, corner).pointer
    return Site(pointer, window_strides(statement, sites[load.tensor].strides))


@dataclass(frozen=True, slots=True)
class _Statement:
    draft: Draft
    sites: Mapping[Tensor, Site]
    lanes: Lanes

    def write(self, statement: Define | Scatter) -> None:
        vector = self.lanes.of_statement()
        outer = [index for index in statement.indices if index is not vector]

        def one_row(positions: list[Vector]) -> None:
            spot = _Spot(dict(zip(outer, positions, strict=True)))
            if vector is None:
                self._store(statement, spot)
                return
            for piece in self.lanes.pieces(vector):
                self.draft.for_each([piece.passes], partial(one_piece, spot.along(vector, piece), piece))

        def one_piece(spot: _Spot, piece: Piece, number: list[Vector]) -> None:
            assert vector
            self._store(
                statement,
                spot.at(
                    vector, number[0] * (piece.lanes * piece.registers) + self.draft.integer(piece.start)
                ),
            )

        self.draft.for_each([index.length for index in outer], one_row)

    def _store(self, statement: Define | Scatter, spot: _Spot) -> None:
        place, value = Load(statement.target, statement.subscripts), self._value(statement.body, spot)
        run = self.entries(place, spot)

        def store() -> None:
            own = complexes.astype(value, place.dtype)
            if isinstance(statement, Scatter) and statement.combine != "set":
                own = joined(statement.combine, own, run.read(pure=False))
            run.write(own)

        if any(map(is_padded, place.subscripts)):
            self.draft.builder.either(
                self._real(inside(place.subscripts, place.tensor.shape), spot).operand, store
            )
        else:
            store()

    def _real(self, node: Expression, spot: _Spot) -> Vector:
        value = self._value(node, spot)
        assert isinstance(value, Vector)
        return value

    def _value(self, node: Expression, spot: _Spot) -> Value:
        if node not in spot.values:
            spot.values[node] = self._computed(node, spot)
        return spot.values[node]

    def _computed(self, node: Expression, spot: _Spot) -> Value:
        draft = self.draft
        match node:
            case Constant(value) if is_symbolic(value):
                return complexes.astype(draft.integer(value), node.dtype)  # type: ignore[arg-type]
            case Constant(value):
                return complexes.constant(draft.builder, value, node.dtype)
            case Index():
                return (
                    spot.positions[node] + self._lane_numbers(spot)
                    if node is spot.vector
                    else spot.positions[node]
                )
            case Load():
                return self._load(node, spot)
            case Reduce():
                return self._search(node, spot) if is_search(node) else self._reduced(node, spot)
            case Call("cast", (argument,)):
                return complexes.astype(self._value(argument, spot), node.dtype)
            case Call("add", terms) if node.dtype.kind == "f":
                # Of two products that cancel, one would keep its rounding error.
                products = [each for each in terms if not isinstance(each, Load | Constant)]
                is_lone = len(products) == 1 and build.is_call(products[0], "multiply")
                if is_lone and (fused := self._fused(products[0], terms, spot)) is not None:
                    return fused
        assert isinstance(node, Call)
        result: Value = FUNCTIONS[node.function].evaluate(
            XP, *[self._value(each, spot) for each in node.arguments]
        )
        return result

    def _fused(self, product: Expression, terms: Sequence[Expression], spot: _Spot) -> Vector | None:
        """The sum of the terms, if the product has a carried factor: that is then only one operation away."""
        factors, others = list(product.children), list(terms)
        carried = [each for each in factors if isinstance(each, Load) and each.tensor in self.draft.fusable]
        if not carried:
            return None
        factors.remove(carried[0])
        others.remove(product)
        scale = reduce(operator.mul, [self._real(each, spot) for each in factors])
        rest = reduce(operator.add, [self._real(each, spot) for each in others])
        return scale.fma(self._real(carried[0], spot), rest)

    def _lane_numbers(self, spot: _Spot) -> Vector:
        lanes, count = spot.shape
        return Vector.of_scalars(list(map(self.draft.integer, range(lanes * count))), lanes)

    def _first(self, form: Linear, spot: _Spot) -> Vector:
        """The value of a linear form in the first lane."""
        terms = [
            (spot.positions[term] if isinstance(term, Index) else self._real(term, spot))
            * self.draft.integer(scale)
            for term, scale in form.terms.items()
        ]
        return sum(terms, self.draft.integer(form.offset))

    def entries(self, load: Load, spot: _Spot) -> Run:
        """The entries of a load that has no boundary and no index array along the lanes."""
        site, positions, move = self.sites[load.tensor], [], 0
        for subscript, length, stride in zip(load.subscripts, load.tensor.shape, site.strides, strict=True):
            if linear(subscript).is_checked or spot.vector in subscript.free:
                form = linear(unwrapped(subscript))
                positions.append(self._first(form, spot))
                move += form.terms.get(spot.vector, 0) * stride if spot.vector else 0
            else:
                positions.append(self._real(_held(subscript, length), spot))
        shape = spot.shape if spot.vector in load.free else (1, 1)
        run = self.draft.run(site, load.dtype, self.draft.offset(positions, site.strides), move, shape)
        if self.draft.moving and (shape == (1, 1) or same(run.move, 1)):
            self._prefetch(load, run, *self.draft.moving)
        return run

    def _prefetch(self, load: Load, run: Run, step: Tensor, direction: int) -> None:
        """Ask for what a later step will need of a large array. The processor stops guessing at each page."""
        scales = [linear(each).terms.get(Load(step), 0) for each in load.subscripts]
        if not any(scales) or bytes_of(load.tensor) < _FAR_BYTES:
            return
        distance = sum(map(operator.mul, scales, self.sites[load.tensor].strides))
        steps = direction * (_ENTRIES_AHEAD if same(self.draft.exact(distance), 1) else 1)
        replace(run, pointer=run.advanced(self.draft.integer(distance * steps))).prefetch()

    def _load(self, load: Load, spot: _Spot) -> Value:
        axes = [
            pair
            for pair in zip(load.subscripts, load.tensor.shape, strict=True)
            if spot.vector in pair[0].free and not linear(pair[0]).is_checked
        ]
        if not axes:
            return self._padded(load, self.entries(load, spot).read(pure=False), spot)
        if not all([linear(unwrapped(subscript)).is_checked for subscript, _ in axes]):
            return self._gathered(load, spot)
        # Away from the edges, a boundary does nothing.
        conditions = []
        for subscript, length in axes:
            first = self._first(form := linear(unwrapped(subscript)), spot)
            last = first + self.draft.integer(
                form.terms.get(spot.vector or load, 0) * (spot.shape[0] * spot.shape[1] - 1)
            )
            conditions += [(each >= 0) & (each < self._real(length, spot)) for each in (first, last)]
        model = [complexes.stretched(complexes.constant(self.draft.builder, 0, load.dtype), *spot.shape)]
        # A branch gets a spot of its own, since what it computes does not exist after it.
        usual, rare = replace(spot, values=dict(spot.values)), replace(spot, values=dict(spot.values))
        operands = self.draft.builder.branch(
            reduce(XP.logical_and, conditions).operand,
            [kind for kind, _ in complexes.registers(model)],
            lambda: complexes.operands(
                [self._padded(load, self.entries(load, usual).read(pure=False), usual, spot.vector)], model
            ),
            lambda: complexes.operands([self._gathered(load, rare)], model),
        )
        return complexes.from_registers(model, operands)[0]

    def _gathered(self, load: Load, spot: _Spot) -> Value:
        site = self.sites[load.tensor]
        positions = [
            self._real(_held(*pair), spot) for pair in zip(load.subscripts, load.tensor.shape, strict=True)
        ]
        offsets = self.draft.offset(positions, site.strides).stretched(*spot.shape).scalars()
        entries = [
            complexes.components(self.draft.run(site, load.dtype, each).read(pure=False)) for each in offsets
        ]
        value = complexes.assembled(
            [Vector.of_scalars(column, spot.shape[0]) for column in zip(*entries, strict=True)]
        )
        return self._padded(load, value, spot)

    def _padded(self, load: Load, value: Value, spot: _Spot, within: Index | None = None) -> Value:
        """The value, or the fill. Axes along the index `within` are known not to reach their padding."""
        axes = [
            pair
            for pair in zip(load.subscripts, load.tensor.shape, strict=True)
            if is_padded(pair[0]) and within not in pair[0].free
        ]
        if not axes:
            return value
        fill = self._value(padding(load.subscripts) or build.constant(0, load.dtype), spot)
        return complexes.select(self._real(inside(*zip(*axes, strict=True)), spot), value, fill)

    def _identity(self, reduction: str, dtype: DType, spot: _Spot) -> Value:
        value = complexes.constant(self.draft.builder, build.identity(reduction, dtype).value, dtype)
        return complexes.stretched(value, *spot.shape)

    def _reduced(self, node: Reduce, spot: _Spot) -> Value:
        is_long = node.reduction == "sum" and node.dtype.char in "fF" and volume(node.indices) > _SINGLE_TERMS
        dtype = accumulator_type(node.dtype) if is_long else node.dtype
        own = None if spot.vector in node.free else self.lanes.of_reduction(node)
        spot = spot.inside(node)
        loops = [(index, Piece(0, index.length, 1, 1)) for index in node.indices if index is not own]
        if own is None:
            return complexes.astype(self._total(node, dtype, spot, loops), node.dtype)
        totals = [
            across_lanes(
                node.reduction, self._total(node, dtype, spot.along(own, piece), [*loops, (own, piece)])
            )
            for piece in self.lanes.pieces(own)
        ]
        return complexes.astype(all_joined(node.reduction, totals), node.dtype)

    def _total(self, node: Reduce, dtype: DType, spot: _Spot, loops: Sequence[tuple[Index, Piece]]) -> Value:
        """The terms at all the points of `loops`, joined lane by lane."""
        draft, ways = self.draft, max(1, _TOTALS // spot.shape[1])
        *outer, (index, piece) = sorted(loops, key=lambda loop: draft.exact(loop[1].passes) != 1)
        passes, step = draft.exact(piece.passes), piece.lanes * piece.registers
        per_pass = self.lanes.instructions(node.body, None) * spot.shape[1]
        is_unrolled = not is_symbolic(passes) and passes * per_pass <= _MOST_UNROLLED

        def with_terms(spot: _Spot, first: Vector, count: int, totals: Sequence[Any]) -> list[Any]:
            totals = list(totals)
            for number in range(count):
                here = spot.at(index, (first + number) * step + draft.integer(piece.start))
                totals[number % len(totals)] = self._with_term(
                    node, dtype, totals[number % len(totals)], here
                )
            return totals

        def innermost(spot: _Spot, totals: Sequence[Any]) -> list[Any]:
            if is_unrolled:
                return with_terms(spot, draft.integer(0), passes, totals)
            totals = draft.repeat(
                passes // ways, totals, lambda number, own: with_terms(spot, number * ways, ways, own)
            )
            done = draft.integer(passes // ways * ways)
            return draft.repeat(
                passes % ways, totals, lambda number, own: with_terms(spot, done + number, 1, own)
            )

        def nest(spot: _Spot, depth: int, totals: Sequence[Any]) -> list[Any]:
            if depth == len(outer):
                return innermost(spot, totals)
            own, (start, count, lanes, registers) = outer[depth]
            return draft.repeat(
                count,
                totals,
                lambda number, totals: nest(
                    spot.at(own, number * (lanes * registers) + draft.integer(start)), depth + 1, totals
                ),
            )

        is_straight = is_unrolled and all([draft.exact(each.passes) == 1 for _, each in outer])
        first = None if is_straight else self._identity(node.reduction, dtype, spot)
        totals = nest(spot, 0, [first] * (min(ways, -(-passes // 2)) if is_unrolled else ways))
        return complexes.stretched(all_joined(node.reduction, totals), *spot.shape)

    def _with_term(self, node: Reduce, dtype: DType, total: Value | None, spot: _Spot) -> Value:
        term = node.body
        if (
            total is not None
            and node.reduction == "sum"
            and build.is_call(term, "multiply")
            and dtype == term.dtype
        ):
            factors: list[Any] = [self._value(each, spot) for each in term.arguments]
            fused: Value = reduce(XP.multiply, factors[:-1]).fma(factors[-1], total)
            return fused
        value = complexes.astype(self._value(term, spot), dtype)
        return value if total is None else joined(node.reduction, value, total)

    def _search(self, node: Reduce, spot: _Spot) -> Value:
        (index,) = node.indices
        spot = spot.inside(node)

        def one_term(number: Vector, leader: Sequence[Any]) -> list[Value]:
            term, (best, place) = self._real(node.body, spot.at(index, number)), leader
            wins = takes_the_lead(node.reduction, term, best)
            return [wins.select(term, best), wins.select(number, place)]

        start = [
            self._identity(node.reduction[3:], node.body.dtype, spot),
            self._identity("sum", INTEGER, spot),
        ]
        return self.draft.repeat(index.length, start, one_term)[1]


def _held(subscript: Expression, length: Expression) -> Expression:
    """The position that a subscript reaches. Another thread may have changed a checked index array."""
    is_safe = isinstance(subscript, Boundary) or linear(subscript).is_checked
    return resolved(subscript if is_safe else Boundary("clamp", subscript), length)
