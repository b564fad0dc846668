"""Rewrites every product of many factors as products of two."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import combinations

from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import Call, Constant, Expression, Index, Reduce, free_indices
from tensorcalc.language.rewriting import fresh_indices, rebuild, rewrite, substitute
from tensorcalc.language.shapes import volume
from tensorcalc.language.statements import Define, Routine
from tensorcalc.language.traversal import loads
from tensorcalc.planning.paths import THOROUGH, Optimize, Path, find_path
from tensorcalc.planning.patterns import as_matrix_product, as_pair, is_bare, is_strided, with_factors

#: A product with no sum and this few factors is as cheap in one loop as in any order.
_FEW_FACTORS = 3
#: The terms of a sum are summed apart, though it changes the rounding, when that saves this much work.
_WORTH_SPLITTING = 8
_LEAST_TURNED = 2**16


def order_products(routine: Routine, optimize: Optimize, paths: list[Path]) -> Routine:
    """The routine with its products ordered. The path of each is added to `paths`."""
    orderer = _Orderer(Block.beside(routine), optimize, paths)
    for statement in routine.statements:
        ordered = statement.map(lambda expression: orderer.outer_product(rewrite(expression, orderer.rule)))
        orderer.block.statements.append(ordered)
    return routine.with_statements(orderer.block.statements)


def store_operands(routine: Routine) -> Routine:
    """In a flat routine, compute the factors of each dense product first, so that BLAS can read them."""
    block = Block.beside(routine)
    for statement in routine.statements:
        pair = as_pair(statement.body) if isinstance(statement, Define) else None
        if pair and not as_matrix_product(statement) and pair.is_dense:
            factors = [each if is_strided(each) else block.store(each) for each in (pair.left, pair.right)]
            body = with_factors(statement.body, *factors)
            if len(body.free) < len(statement.indices):
                body = block.store(body)
            statement = Define(statement.target, statement.indices, body)
        block.statements.append(statement)
    return routine.with_statements(block.statements)


@dataclass(slots=True)
class _Orderer:
    block: Block
    optimize: Optimize
    paths: list[Path]

    def rule(self, node: Expression) -> Expression | None:
        if isinstance(node, Reduce) and node.reduction == "sum":
            return self._ordered_sum(node.indices, node.body)
        return _with_shared_factors(node) if build.is_call(node, "add") else None

    def outer_product(self, body: Expression) -> Expression:
        constants, negated, factors = build.split_coefficient(body)
        if len(factors) <= (2 if self.optimize else _FEW_FACTORS):
            return body
        return build.multiply(*constants, -1 if negated else 1, self._contract((), "multiply", factors))

    def _ordered_sum(self, indices: Sequence[Index], body: Expression) -> Expression:
        """The sum over `indices`, all of which occur in `body`."""
        if build.is_call(body, "add") and _splits(body):
            return build.add(*[self._sum(indices, term) for term in body.arguments])
        if _is_linear_in_product(body) or (
            build.is_call(body, "divide") and set(indices).isdisjoint(body.arguments[1].free)
        ):
            return rebuild(body, [self._sum(indices, body.children[0]), *body.children[1:]])
        function, factors = factors_of(body)
        if len(factors) == 1:
            return build.reduce("sum", indices, body)
        constants = [factor for factor in factors if isinstance(factor, Constant)]
        factors = [factor for factor in factors if not isinstance(factor, Constant)]
        product = self._contract(indices, function, factors)
        for each in constants:
            product = build.call(function, each, product)
        return product

    def _sum(self, indices: Sequence[Index], body: Expression) -> Expression:
        if build.is_call(body, "negative"):
            return build.negative(self._sum(indices, body.arguments[0]))
        used = set(body.free)
        present = [index for index in indices if index in used]
        absent = [index for index in indices if index not in used]
        return build.reduce("sum", absent, self._ordered_sum(present, body) if present else body)

    def _contract(self, summed: Sequence[Index], function: str, factors: Sequence[Expression]) -> Expression:
        summing = set(summed)
        counts = Counter(index for factor in factors for index in factor.free)
        # An index that only one factor has is summed first: no search of opt_einsum's does that.
        operands = [
            self._sum([i for i in factor.free if counts[i] == 1 and i in summing], factor)
            for factor in factors
        ]
        path = self._path(operands, summing)
        self.paths.append(path)
        for number, step in enumerate(path):
            taken = [operands[position] for position in step]
            for position in sorted(step, reverse=True):
                del operands[position]
            product = taken[0]
            for count, factor in enumerate(taken[1:]):
                if count:
                    product = self.block.store(product)
                shared = set(product.free).intersection(factor.free)
                counts.subtract(shared)
                finished = [i for i in factor.free if i in shared and counts[i] == 1 and i in summing]
                product = build.reduce("sum", finished, build.call(function, product, factor))
            operands.append(
                product if number == len(path) - 1 or len(step) == 1 else self.block.store(product)
            )
        return operands[0]

    def _path(self, operands: Sequence[Expression], summed: set[Index]) -> Path:
        indices = free_indices(operands)
        labels = {index: label for label, index in enumerate(indices)}
        inputs = [frozenset([labels[index] for index in operand.free]) for operand in operands]
        output = frozenset([label for index, label in labels.items() if index not in summed])
        sizes = [index.length for index in indices]
        scalars = [position for position, labels in enumerate(inputs) if not labels]
        if self.optimize not in (None, THOROUGH) or not scalars or len(inputs) <= 2:
            return find_path(inputs, output, sizes, self.optimize)
        return _with_scalars_last(
            find_path([each for each in inputs if each], output, sizes, self.optimize), scalars, len(inputs)
        )


def _with_scalars_last(path: Path, scalars: Sequence[int], count: int) -> Path:
    """Extend a path over the tensors alone. Scaling the result keeps a symmetric product symmetric."""
    # The factors that are left stay in order, so a tensor's position moves by the scalars that precede it.
    skipped = set(scalars)
    tensors = [number for number in range(count) if number not in skipped]
    steps = []
    for product, step in enumerate([step for step in path if len(step) > 1], count):
        steps.append(tuple([position + bisect_left(scalars, tensors[position]) for position in step]))
        for position in sorted(step, reverse=True):
            del tensors[position]
        tensors.append(product)
    return (*steps, tuple(range(len(tensors) + len(scalars))))


def factors_of(body: Expression) -> tuple[str, list[Expression]]:
    """The kind of product that `body` is, and its factors. A divisor counts as a factor."""
    function = "mul_no_nan" if build.is_call(body, "mul_no_nan") else "multiply"
    factors: list[Expression] = []
    divisors: list[Expression] = []
    pending = [body]
    while pending:
        part = pending.pop()
        if build.is_call(part, function):
            pending += reversed(part.arguments)
        elif function == "multiply" and build.is_call(part, "divide") and part.arguments[0].free:
            pending.append(part.arguments[0])
            divisors.append(part.arguments[1])
        else:
            factors.append(part)
    for divisor in divisors:
        alike = (
            n for n, factor in enumerate(factors) if factor.free and set(factor.free) == set(divisor.free)
        )
        place = next(alike, None)
        if place is None:
            factors.append(build.call("divide", 1, divisor))
        else:
            factors[place] = build.call("divide", factors[place], divisor)
    return function, factors


def _is_contraction(term: Expression) -> bool:
    """Whether `term` is a product whose factors depend on different indices."""
    if build.is_call(term, "negative") or _is_linear_in_product(term):
        return _is_contraction(term.children[0])
    return len({frozenset(factor.free) for factor in factors_of(term)[1] if factor.free}) > 1


def _is_linear_in_product(body: Expression) -> bool:
    if not build.is_call(body, "real", "imag", "cast", "stop_gradient"):
        return False
    (argument,) = body.arguments
    keeps_precision = build.real_type(body.dtype) == build.real_type(argument.dtype)
    return keeps_precision and _is_contraction(argument)


def is_safe_to_split(total: Call) -> bool:
    """Whether summing each term apart has the same bound on its error: all but one are rounded anyway.

    `a*b - c*d` is so, but `x - y` is exact, and has to be taken first.
    """

    def is_rounded(term: Expression) -> bool:
        factors = [each for each in _innermost_factors(term) if each.free]
        is_whole = [build.is_call(each, "cast") and each.arguments[0].dtype.kind in "biu" for each in factors]
        return is_whole.count(False) > 1

    return list(map(is_rounded, total.arguments)).count(False) <= 1


def _splits(total: Call) -> bool:
    """Whether to sum each term on its own. Terms that may cancel stay together unless one needs BLAS."""
    points = volume(total.free)
    read = [load for load in loads(total) if is_bare(load)]
    turned = [
        one for one, two in combinations(read, 2) if one.tensor is two.tensor and {*one.free} == {*two.free}
    ]
    # Apart, each term of `f[i,j]*x[j] - f[j,i]*y[j]` can go through `f` as it lies, or as it is made.
    if any([volume(load.free) >= _LEAST_TURNED for load in turned]) and is_safe_to_split(total):
        return True
    for term in total.arguments:
        if _is_contraction(term):
            varying = [factor for factor in _innermost_factors(term) if factor.free]
            # No factor has all the indices, so another order, or BLAS, does less than the loop.
            if all(volume(factor.free) < volume(term.free) for factor in varying):
                return True
    if any(build.is_call(term, "negative") for term in total.arguments):
        return False
    return points > _WORTH_SPLITTING * sum(volume(term.free) for term in total.arguments)


def _innermost_factors(term: Expression) -> list[Expression]:
    while build.is_call(term, "negative") or _is_linear_in_product(term):
        term = term.children[0]
    return factors_of(term)[1]


def _with_shared_factors(total: Call) -> Expression | None:
    """`P*T + Q*T` as `(P + Q)*T`, for dense products: the gradient of `T*T` then takes one of them."""
    terms = list(total.arguments)
    seen: dict[Hashable, tuple[int, Expression, Expression]] = {}
    for place, term in enumerate(total.arguments):
        pair = as_pair(term)
        if not (pair and pair.is_dense and isinstance(term, Reduce) and isinstance(term.body, Call)):
            continue
        for shared, other in ((pair.right, pair.left), (pair.left, pair.right)):
            summed = [index for index in shared.free if index in term.indices]
            standard = fresh_indices([Index("k", index.extent) for index in summed], total.free)
            renaming = dict(zip(summed, standard, strict=True))
            shared, other = substitute(shared, renaming), substitute(other, renaming)
            key = (shared, term.body.function, frozenset(other.free))
            first, original, joined = seen.get(key, (place, term, other))
            if first != place and terms[first] is original:
                joined = build.add(joined, other)
                terms[first] = build.reduce("sum", standard, build.call(term.body.function, joined, shared))
                terms[place] = build.constant(0, total.dtype)
                seen[key] = (first, terms[first], joined)
                break
            seen[key] = (place, term, other)
    return build.add(*terms)
