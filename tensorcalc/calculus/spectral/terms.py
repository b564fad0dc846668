"""Finds the sums over eigenvalues or singular values, however statements and products have cut them up."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import NamedTuple

from tensorcalc.calculus.chain_rule import active_nodes
from tensorcalc.language import build
from tensorcalc.language.expressions import Boundary, Call, Expression, Group, Index, Load, Reduce, Tensor
from tensorcalc.language.matrix_functions import MATRIX_FUNCTIONS
from tensorcalc.language.rewriting import fresh_index, rewrite, substitute
from tensorcalc.language.shapes import lines_up
from tensorcalc.language.statements import Define, Factor, Scatter, Statement, factors_by_call
from tensorcalc.language.traversal import walk

#: Beyond these, a sum is left to the rule that divides by gaps.
_MOST_TERMS = 16
_MOST_INLINED = 40


class Irregular(Exception):
    """The formula is no sum of the kind that is a function of the matrix."""


@dataclass(frozen=True, eq=False)
class Spectrum:
    """One call of `eigh` or `svd`: its matrix `A` and its factors, by their names in the rules."""

    tensors: Mapping[str, Tensor]

    @property
    def is_singular(self) -> bool:
        return "V" in self.tensors

    @property
    def rank(self) -> int:
        """Of the batch."""
        return len(self.tensors["S"].shape) - 1


class Place(NamedTuple):
    """Which value of which matrix a load refers to."""

    spectrum: Spectrum
    batch: tuple[Expression, ...]
    position: Expression


class VectorEntry(NamedTuple):
    """An entry of `U`, or of the conjugate of `V`; or else the conjugate of that."""

    factor: str
    row: Expression
    is_conjugate: bool


@dataclass(frozen=True, slots=True)
class Term:
    """A product that is summed over k and `summed`. Its `weights` depend on k, and the `others` do not."""

    summed: tuple[Index, ...] = ()
    vectors: tuple[VectorEntry, ...] = ()
    weights: tuple[Expression, ...] = ()
    others: tuple[Expression, ...] = ()
    #: Those that its vectors and weights read.
    places: frozenset[Place] = frozenset()

    def __mul__(self, other: Term) -> Term:
        return Term(
            self.summed + other.summed,
            self.vectors + other.vectors,
            self.weights + other.weights,
            self.others + other.others,
            self.places | other.places,
        )

    def conjugate(self) -> Term:
        weights, others = (
            tuple([build.call("conj", n) for n in each]) for each in (self.weights, self.others)
        )
        vectors = tuple([each._replace(is_conjugate=not each.is_conjugate) for each in self.vectors])
        return Term(self.summed, vectors, weights, others, self.places)


@dataclass(slots=True)
class Spectra:
    """The decompositions of a routine whose matrices vary, and what is made of their factors."""

    #: For each factor: its call, its name, and the axis that counts the values.
    factors: dict[Tensor, tuple[Spectrum, str, int]] = field(default_factory=dict)
    #: For each tensor that varies with vectors, the axes that still count them.
    axes: dict[Tensor, set[int]] = field(default_factory=dict)
    formulas: dict[Tensor, Define | Scatter] = field(default_factory=dict)
    #: Those of the forward pass.
    written: Sequence[Define | Scatter] = ()
    #: For each call, what tells apart the sets of values that its sums take, once that has been asked.
    sets: dict[Spectrum, set[frozenset[Expression]]] = field(default_factory=dict)

    @classmethod
    def of(cls, statements: Sequence[Statement], active: Collection[Tensor]) -> Spectra:
        spectra = cls()
        for (function, (matrix, *_)), parts in factors_by_call(statements).items():  # type: ignore[misc]
            if function in ("eigh", "svd") and matrix in active and build.ZERO not in matrix.shape:  # type: ignore[has-type]
                spectra._add(parts)
        if spectra.factors:
            spectra.learn(statements)
            spectra.written = list(spectra.formulas.values())
            for each in [each for each in statements if isinstance(each, Define) and each.target in active]:
                counting = spectra.counting_indices(each)
                if axes := {axis for axis, index in enumerate(each.indices) if index in counting}:
                    spectra.axes[each.target] = axes
        return spectra

    def _add(self, parts: Sequence[Factor]) -> None:
        axes = MATRIX_FUNCTIONS[parts[0].function].factors
        spectrum = Spectrum(
            {"A": parts[0].operands[0], **{n: f.target for n, f in zip(axes, parts, strict=True)}}
        )
        for name, own in axes.items():
            axis = spectrum.rank + own.index("k")
            self.factors[spectrum.tensors[name]] = spectrum, name, axis
            if name != "S":
                self.axes[spectrum.tensors[name]] = {axis}

    def learn(self, statements: Iterable[Statement]) -> None:
        self.formulas.update({each.target: each for each in statements if isinstance(each, Define | Scatter)})

    def counting_indices(self, statement: Define | Scatter) -> list[Index]:
        """The indices with which the statement counts vectors."""
        if self.axes.keys().isdisjoint(statement.reads):
            return []
        body = statement.body.body if isinstance(statement.body, Reduce) else statement.body
        loads = [node for node in active_nodes(body, self.axes) if isinstance(node, Load)]
        places = [
            each.subscripts[n] for each in loads for n in self.axes[each.tensor] if n < len(each.subscripts)
        ]
        # A position that is read from an array has the batch's indices before the one that counts.
        return list({place.free[-1]: None for place in places if place.free})


class TermReader:
    """Multiplies out a formula that is summed over `index`. Each term reads one value and its vectors."""

    def __init__(self, spectra: Spectra, index: Index, taken: Iterable[Index]) -> None:
        self._spectra, self._index, self._taken = spectra, index, list(taken)
        self._inlined = 0

    def terms(self, formula: Expression) -> list[Term]:
        formula = rewrite(formula, self._in_full)
        self._taken += [node for node in walk(formula) if isinstance(node, Index)]
        return self._terms(formula)

    def _in_full(self, node: Expression) -> Expression | None:
        if not isinstance(node, Load) or self._index not in node.free or node.dtype.kind in "iub":
            return None
        if not lines_up(node.tensor, node.subscripts):
            raise Irregular
        if node.tensor in self._spectra.factors:
            return None
        source, self._inlined = self._spectra.formulas.get(node.tensor), self._inlined + 1
        if not isinstance(source, Define) or self._inlined > _MOST_INLINED:
            raise Irregular
        if len(self._spectra.axes.get(node.tensor, ())) > 1 or any(
            isinstance(n, Boundary) for n in node.subscripts
        ):
            raise Irregular
        return rewrite(source.at(node.subscripts), self._in_full)

    def _places(self, formula: Expression) -> frozenset[Place]:
        places = set()
        for load in [each for each in walk(formula) if isinstance(each, Load) and self._index in each.free]:
            if load.tensor in self._spectra.factors:
                spectrum, _, axis = self._spectra.factors[load.tensor]
                places.add(place := Place(spectrum, load.subscripts[: spectrum.rank], load.subscripts[axis]))
                others = [each for number, each in enumerate(load.subscripts) if number != axis]
                if any([self._index in each.free for each in others]) or _is_awkward(
                    place.position, *place.batch
                ):
                    raise Irregular
        return frozenset(places)

    def _is_opaque(self, node: Expression) -> bool:
        """Whether it is a plain function of the value, with no vector and no sum to take apart."""
        for each in [each for each in walk(node) if self._index in each.free]:
            if build.is_call(each, "stop_gradient", "variation", "warn_if"):
                raise Irregular
            if isinstance(each, Reduce) or (
                isinstance(each, Load) and each.tensor in self._spectra.axes and each.dtype.kind in "fc"
            ):
                return False
        return True

    def _terms(self, node: Expression) -> list[Term]:
        terms = self._multiplied_out(node)
        if len(terms) > _MOST_TERMS or any([len(each.vectors) > 2 or len(each.places) > 1 for each in terms]):
            raise Irregular
        return terms

    def _multiplied_out(self, node: Expression) -> list[Term]:
        if self._index not in node.free:
            return [] if build.is_constant(node, 0) else [Term(others=(node,))]
        if self._is_opaque(node):
            return [Term(weights=(node,), places=self._places(node))]
        match node:
            case Load(tensor, subscripts):
                _, name, axis = self._spectra.factors[tensor]
                row = subscripts[-1 if axis == len(subscripts) - 2 else -2]
                if isinstance(row, Boundary) and row.fill:
                    raise Irregular
                return [Term(vectors=(VectorEntry(name, row, name == "V"),), places=self._places(node))]
            case Reduce("sum", indices, body) if not any([each.is_ellipsis for each in indices]):
                own = {each: self._fresh(each) for each in indices}
                return [Term(tuple(own.values())) * each for each in self._terms(substitute(body, own))]
            case Call("add", arguments):
                return [term for each in arguments for term in self._terms(each)]
            case Call("multiply" | "mul_no_nan", arguments):
                return self._product(*map(self._terms, arguments))
            case Call("negative", (inner,)):
                return self._scaled(-1, node, self._terms(inner))
            case Call("divide", (inner, divisor)) if self._is_opaque(divisor):
                return self._product(self._terms(inner), self._terms(build.call("divide", 1, divisor)))
            case Call("cast" | "contested", (inner,)) if node.dtype.kind in "fc" and inner.dtype.kind in "fc":
                return self._terms(inner)
            case Call("conj", (inner,)):
                return [each.conjugate() for each in self._terms(inner)]
            case Call("real" | "imag" as part, (inner,)):
                half = self._scaled(0.5 if part == "real" else -0.5j, inner, self._terms(inner))
                return [*half, *[each.conjugate() for each in half]]
            case Call("abs2", (inner,)):
                return self._product(self._terms(inner), [each.conjugate() for each in self._terms(inner)])
            case Call("power", (base, exponent)) if build.is_constant(exponent, 2):
                if build.is_call(base, "abs"):
                    return self._terms(build.call("abs2", base.arguments[0]))
                return self._product(self._terms(base), self._terms(base))
            case Call("where", (condition, *branches)) if self._is_opaque(condition):
                sides = zip((condition, build.call("logical_not", condition)), branches, strict=True)
                return [
                    self._where(mask, each, node) for mask, branch in sides for each in self._terms(branch)
                ]
        raise Irregular

    def _fresh(self, index: Index) -> Index:
        self._taken.append(fresh := fresh_index(index, self._taken))
        return fresh

    def _product(self, first: list[Term], *others: list[Term]) -> list[Term]:
        for terms in others:
            if len(first := [one * two for one, two in product(first, terms)]) > _MOST_TERMS:
                raise Irregular
        return first

    def _scaled(self, factor: complex, model: Expression, terms: list[Term]) -> list[Term]:
        return [Term(others=(build.constant(factor, model.dtype),)) * each for each in terms]

    def _where(self, condition: Expression, term: Term, model: Expression) -> Term:
        def chosen(factors: Sequence[Expression]) -> tuple[Expression]:
            return (build.where(condition, build.multiply(build.constant(1, model.dtype), *factors), 0),)

        if self._index in condition.free:
            return replace(term, weights=chosen(term.weights), places=term.places | self._places(condition))
        return replace(term, others=chosen(term.others))


def _is_awkward(*subscripts: Expression) -> bool:
    return any([isinstance(each, Boundary | Group) for each in subscripts])
