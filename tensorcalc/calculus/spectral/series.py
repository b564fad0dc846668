"""Writes a function of a matrix as a series about the present matrix, by Daleckii and Krein's formula.

With the frozen vectors `Z0`, in which the matrix is `diag(y) + N`, and divided differences `f[…]`:

    f(A) = Z0 f(y) Z0ᴴ + Z0 (f[y,y]∘N) Z0ᴴ + Z Σ f[x,y,y] K N Z0ᴴ

That is exact for any change, since the last term has the true values and vectors on its left. It is 0 twice
over, so the first two derivatives never ask how the vectors turn, and no gap is divided by. The planner drops
whatever is still 0 after the last derivative.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce

from tensorcalc.calculus.matrices import written
from tensorcalc.calculus.spectral import bases
from tensorcalc.calculus.spectral.differences import (
    CURVATURES,
    SECOND_SET,
    SLOPES,
    Weight,
    mirrored,
    tabulated,
)
from tensorcalc.calculus.spectral.terms import Spectrum, VectorEntry
from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import (
    BOOLEAN,
    Boundary,
    Constant,
    Expression,
    Index,
    Load,
    Tensor,
)
from tensorcalc.language.positions import tidy
from tensorcalc.language.rewriting import fresh_indices, rewrite
from tensorcalc.language.shapes import axis_indices
from tensorcalc.language.traversal import walk
from tensorcalc.language.vector_rules import is_negligible, is_significant

#: `x` holds the values that are used, and `y` a neighbour of each.
_TIES = f"""
scale[@] := max[i,j](abs(stop_gradient(A[@,i,j])))
height[@] := max[k](abs(stop_gradient(F[@,k])))
ties := any[@,k]({is_negligible("abs(x[@,k] - y[@,k])", "scale[@]")}
    & {is_significant("abs(F[@,k] - G[@,k])", "height[@]")})
"""
_STEPS = ("sign", "floor", "ceil", "round", "trunc", "floor_divide", "remainder")


_Product = tuple[Sequence[Index], Sequence[Expression]]


@dataclass(slots=True)
class Series:
    """The terms of the series for one pair of vectors. Each is a product, and the indices to sum it over."""

    block: Block
    spectrum: Spectrum
    batch: Sequence[Expression]
    #: The indices that the function depends on, besides the one that counts the values.
    outer: Sequence[Index]
    weights: Sequence[Weight]
    pair: tuple[VectorEntry, VectorEntry]
    taken: Sequence[Index]
    #: Whether it may be one part of a sum. Where parts meet between close values, their large slopes cancel.
    is_part: bool = False
    _made: dict[object, dict[str, Tensor]] = field(default_factory=dict)

    def _once(self, key: object, make: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    @property
    def _basis(self) -> dict[str, Tensor]:
        rule = bases.SVD if self.spectrum.is_singular else bases.EIGH
        return self._once(
            "basis", partial(written, self.block, rule, self.spectrum.tensors, self.spectrum.rank)
        )

    def _indices(self, extent: Expression) -> tuple[Index, ...]:
        used = [each for weight in self.weights for each in (*weight.indices, *weight.summed)]
        return fresh_indices([Index(name, extent) for name in "kml"], [*self.taken, *used])

    def _points(self, source: Tensor, at_zero: bool = False) -> Load:
        """The values in `source`, with the function's indices for a batch."""
        values, matrix = self.spectrum.tensors["S"], self.spectrum.tensors["A"]
        k = self._indices(values.shape[-1])[0]
        value: Expression = Load(source, (*self.batch, k))
        if at_zero:
            value = build.where(
                build.call("equal", *matrix.shape[-2:]), build.call("stop_gradient", value), 0
            )
        return Load(self.block.define("x", (*self.outer, k), value), (*self.outer, k))

    def _plain_tables(self, name: str) -> dict[str, Tensor]:
        return self._once(name, lambda: tabulated(self.block, self.weights, self._points(self._basis[name])))

    def _tables(self, name: str) -> dict[str, Tensor]:
        tables = self._plain_tables(name)
        if not self.spectrum.is_singular:
            return tables
        at_zero = self._once(
            0, lambda: tabulated(self.block, self.weights, self._points(self._basis["y"], at_zero=True))
        )
        given = {**tables, **_second(at_zero), "A": self.spectrum.tensors["A"]}
        rule = mirrored(is_odd=self.pair[0].factor != self.pair[1].factor)
        return self._once((name, "mirrored"), partial(written, self.block, rule, given, len(self.outer)))

    def _slopes(self, first: str) -> dict[str, Tensor]:
        given = {**self._tables(first), **_second(self._tables("y"))}
        return self._once((first, "y"), partial(written, self.block, SLOPES, given, len(self.outer)))

    def _end(self, tensor: Tensor, side: int, column: Expression) -> Expression:
        """An entry of a matrix of the basis, in the row of the first vector or, conjugated, of the second."""
        vector = self.pair[side]
        if self.spectrum.is_singular:
            # A row may wrap or be checked, so each half is a tensor of its own.
            rows, columns = self.spectrum.tensors["A"].shape[-2:]
            *batch, row, k = axis_indices(
                [*tensor.shape[:-2], rows if vector.factor == "U" else columns, tensor.shape[-1]]
            )
            half = Load(tensor, (*batch, row if vector.factor == "U" else tidy(build.add(row, rows)), k))
            tensor = self.block.define(tensor.name, (*batch, row, k), half)
        entry = Load(tensor, (*self.batch, vector.row, column))
        return build.call("conj", entry) if side else entry

    def _factor(self, side: int, column: Expression, is_frozen: bool) -> Expression:
        vector = self.pair[side]
        tensor = self.spectrum.tensors[vector.factor]
        if is_frozen:
            entry = axis_indices(tensor.shape)
            tensor = self.block.define(tensor.name, entry, build.call("stop_gradient", Load(tensor, entry)))
        load = Load(
            tensor, (*self.batch, *((vector.row, column) if vector.factor == "U" else (column, vector.row)))
        )
        return build.call("conj", load) if (vector.factor == "V") != bool(side) else load

    def _between_vectors(self, values: Tensor, is_frozen: bool) -> list[_Product]:
        """Only the values that are used are read, so that a subset of the vectors is enough."""
        products: list[_Product] = []
        for weight in self.weights:
            value = Load(values, (*self.batch, weight.position))
            formula = build.reduce("sum", weight.summed, rewrite(weight.formula, {weight.value: value}.get))  # type: ignore[arg-type]
            left, right = (self._factor(side, weight.position, is_frozen) for side in (0, 1))
            middle = formula if isinstance(formula, Constant) else self.block.store(formula, "weight")
            products.append((weight.indices, [left, middle, right]))
        return products

    def as_written(self) -> list[_Product]:
        return self._between_vectors(self.spectrum.tensors["S"], is_frozen=False)

    def constant(self) -> list[_Product]:
        return self._between_vectors(self._basis["y"], is_frozen=True)

    def _is_oblong(self) -> bool:
        rows, columns = self.spectrum.tensors["A"].shape[-2:]
        return self.spectrum.is_singular and not build.is_constant(
            build.call("not_equal", rows, columns), False
        )

    def _watched(self, zero: Tensor, doubt: Tensor) -> Tensor:
        """The tensor is 0, so the warning comes only with a derivative that passes through it."""
        entry = axis_indices(zero.shape)
        watched = build.call("warn_if", Load(doubt), Load(zero, entry))
        return self.block.define(zero.name, entry, build.call("variation", watched))

    def linear(self, is_last: bool) -> list[_Product]:
        """The last term of a series has the true values and vectors on its left."""
        values, left, link, leaving, seen = (
            ("x", "Z", "K", "Y", "W") if is_last else ("y", "Z0", "N", "Y0", "Y0")
        )
        basis, slopes = dict(self._basis), self._slopes(values)
        for name in dict.fromkeys([link, leaving, seen] if self._is_oblong() else [link]):
            basis[name] = self._watched(basis[name], slopes["is_doubtful"])
        if self.is_part:
            basis[link] = self._watched(basis[link], slopes["spoils_slope"])
        k, _, n = self._indices(zero := basis["y"].shape[-1])

        def end(name: str, side: int, column: Expression) -> Expression:
            return self._end(basis[name], side, column)

        def slope(*positions: Expression) -> Load:
            return Load(slopes["D"], (*self.outer, *positions))

        products: list[_Product] = [
            ((k, n), [end(left, 0, k), slope(k, n), Load(basis[link], (*self.batch, k, n)), end("Z0", 1, n)])
        ]
        if self._is_oblong():
            products.append(((n,), [end(leaving, 0, n), slope(zero, n), end("Z0", 1, n)]))
            products.append(((k,), [end(left, 0, k), slope(k, zero), end(seen, 1, k)]))
        return products

    def quadratic(self) -> list[_Product]:
        basis, given = self._basis, self._tables("x") | _second(self._tables("y"))
        given |= {"A": self._slopes("x")["D"], "B": self._slopes("y")["D"]}
        curvatures = written(self.block, CURVATURES, given, len(self.outer))["C"]
        k, m, n = self._indices(zero := basis["y"].shape[-1])

        def end(name: str, side: int, column: Expression) -> Expression:
            return self._end(basis[name], side, column)

        def curvature(*positions: Expression) -> Load:
            return Load(curvatures, (*self.outer, *positions))

        link = (
            self._watched(basis["K"], self._slopes("y")["spoils_curvature"]) if self.is_part else basis["K"]
        )
        first, second = Load(link, (*self.batch, k, m)), Load(basis["N"], (*self.batch, m, n))
        products: list[_Product] = [
            ((k, m, n), [end("Z", 0, k), first, curvature(k, m, n), second, end("Z0", 1, n)])
        ]
        if self._is_oblong():
            (row,) = fresh_indices([Index("i", basis["W"].shape[-2])], [*self.taken, k, m, n])
            outside = (
                build.call("conj", Load(basis["W"], (*self.batch, row, k))),
                Load(basis["Y0"], (*self.batch, row, n)),
            )
            products += [
                ((m, n), [end("Y", 0, m), curvature(zero, m, n), second, end("Z0", 1, n)]),
                ((k, row, n), [end("Z", 0, k), *outside, curvature(k, zero, n), end("Z0", 1, n)]),
                ((k, m), [end("Z", 0, k), first, curvature(k, m, zero), end("Y0", 1, m)]),
                ((m,), [end("Y", 0, m), curvature(zero, m, zero), end("Y0", 1, m)]),
            ]
        return products

    def ties(self) -> Expression:
        """Whether equal values have different cotangents, so that the result has a kink."""
        values, doubts = self.spectrum.tensors["S"], list[Expression]()
        steps = () if all(map(self._is_continuous, self.weights)) else (-1, 1)
        if not (steps or self.spectrum.is_singular):
            return Constant(False, BOOLEAN)
        table = tabulated(self.block, self.weights, self._points(values), ["F"])["F"]
        for weight in self.weights:
            entry = (*self.outer, *(weight.indices or self._indices(build.ONE)[:1]))
            own = [Load(each, (*self.outer, weight.position)) for each in (values, table)]
            places = [Boundary("clamp", tidy(build.add(weight.position, step))) for step in steps]
            rivals: list[Sequence[Expression]] = [
                [Load(each, (*self.outer, place)) for each in (values, table)] for place in places
            ]
            # A singular value of 0 meets its own negative.
            rivals += [list(map(build.negative, own))] * self.spectrum.is_singular
            for rival in rivals:
                given = {
                    n: self.block.define(n, entry, each)
                    for n, each in zip("xFyG", (*own, *rival), strict=True)
                }
                found = written(
                    self.block, _TIES, {**given, "A": self.spectrum.tensors["A"]}, len(self.outer)
                )
                doubts.append(Load(found["ties"]))
        return reduce(partial(build.call, "logical_or"), doubts)

    def _is_continuous(self, weight: Weight) -> bool:
        """Whether it is one function without steps, of all the values."""
        nodes, position = walk(weight.formula), weight.position
        varying = [node for node in nodes if weight.value in walk(node)]
        is_whole = isinstance(position, Index) and position.extent is self.spectrum.tensors["S"].shape[-1]
        is_smooth = not any([node.dtype == BOOLEAN or build.is_call(node, *_STEPS) for node in varying])
        return is_whole and is_smooth and position not in weight.formula.free


def _second(tables: dict[str, Tensor]) -> dict[str, Tensor]:
    return {SECOND_SET[name]: tensor for name, tensor in tables.items()}
