"""Recognises the statements that have a faster route than a loop."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import TypeGuard

from tensorcalc.language import build
from tensorcalc.language.expressions import Boundary, Expression, Group, Index, Load, Reduce
from tensorcalc.language.positions import is_padded, linear, unwrapped
from tensorcalc.language.rewriting import rebuild
from tensorcalc.language.shapes import covers, volume
from tensorcalc.language.statements import Define, Scatter, Statement
from tensorcalc.language.traversal import loads, walk
from tensorcalc.language.winners import is_contested

#: With every side at least this long, a matrix product reuses its operands enough to be worth storing them.
_DENSE_SIDE = 8
_DENSE_POINTS = 2**12
#: A smaller product is not worth compiling our own kernel for.
LEAST_OWN_POINTS = 2**17
#: With AVX-512, OpenBLAS adds up each entry of a smaller product in one run.
_UNBLOCKED_POINTS = 10**6


@dataclass(frozen=True, slots=True)
class Pair:
    """A summed product of two factors, as matrices: `left[batch,rows,inner]*right[batch,inner,columns]`.

    Indices of length 1 belong to no group. In a plan, the batch may hold indices that one factor lacks.
    """

    left: Expression
    right: Expression
    batch: tuple[Index, ...]
    rows: tuple[Index, ...]
    inner: tuple[Index, ...]
    columns: tuple[Index, ...]
    guarded: bool  # the product is `mul_no_nan`

    @property
    def loads(self) -> tuple[Load, Load]:
        """The factors, of a product whose operands are in memory."""
        assert isinstance(self.left, Load)
        assert isinstance(self.right, Load)
        return self.left, self.right

    @property
    def points(self) -> int:
        return volume((*self.batch, *self.rows, *self.inner, *self.columns))

    @property
    def is_dense(self) -> bool:
        return self.points >= _DENSE_POINTS and self.has_sides_of(_DENSE_SIDE)

    def has_sides_of(self, least: int) -> bool:
        return all([volume(side) >= least for side in (self.rows, self.inner, self.columns)])

    @property
    def piece(self) -> int:
        """Single-precision sums are cut into pieces of this length. BLAS blocks a large product by itself."""
        entries = volume(self.rows) * volume(self.columns)
        return 4096 if self.is_dense and entries * min(volume(self.inner), 4096) > _UNBLOCKED_POINTS else 256

    @property
    def is_plain(self) -> bool:
        return is_strided(self.left) and is_strided(self.right)


@lru_cache(maxsize=4096)
def as_pair(expression: Expression) -> Pair | None:
    if not (isinstance(expression, Reduce) and expression.reduction == "sum"):
        return None
    product = expression.body
    if not (build.is_call(product, "multiply", "mul_no_nan") and len(product.arguments) == 2):
        return None
    left, right = product.arguments
    in_left, in_right, summed = set(left.free), set(right.free), set(expression.indices)
    if not summed <= in_left & in_right or all([index.length == 1 for index in summed]):
        return None
    indices = [index for index in product.free if index.length != 1]
    return Pair(
        left,
        right,
        batch=tuple([i for i in indices if i in in_left and i in in_right and i not in summed]),
        rows=tuple([i for i in indices if i not in in_right]),
        inner=tuple([i for i in indices if i in summed]),
        columns=tuple([i for i in indices if i not in in_left]),
        guarded=product.function == "mul_no_nan",
    )


def with_factors(product: Expression, left: Expression, right: Expression) -> Expression:
    """The summed product of two, with other factors."""
    return rebuild(product, [rebuild(product.children[0], [left, right])])


def as_matrix_product(statement: Statement) -> Pair | None:
    """The pair, if the statement is one matrix product of arrays that are in memory."""
    pair = as_pair(statement.body) if isinstance(statement, Define) else None
    if pair and pair.is_plain and len(statement.body.free) == len(statement.indices):
        return pair
    return None


def suits_our_kernel(pair: Pair) -> bool:
    is_real = pair.left.dtype == pair.right.dtype and pair.left.dtype.char in "fd"
    return is_real and pair.points >= LEAST_OWN_POINTS and pair.is_dense


def as_own_product(statement: Statement) -> Pair | None:
    """The pair, if our kernel for products can run the statement. Its subscripts may be any linear forms."""
    pair = as_pair(statement.body)
    if not (pair and suits_our_kernel(pair) and set(statement.indices) == set(statement.body.free)):
        return None
    place = Load(statement.target, statement.subscripts)
    if isinstance(statement, Scatter) and (
        statement.base or statement.combine != "sum" or set(place.free) != set(statement.indices)
    ):
        return None
    is_linear = all([is_window(each) and not has_boundary(each) for each in (place, pair.left, pair.right)])
    return pair if is_linear and all([tells_apart(place, index) for index in pair.batch]) else None


def is_window(expression: Expression) -> bool:
    """Whether it is a load at linear forms of indices, with or without boundaries."""
    return isinstance(expression, Load) and all(
        [isinstance(n, Index) or linear(unwrapped(n)).is_affine for n in expression.subscripts]
    )


def has_boundary(load: Expression) -> bool:
    return any([isinstance(each, Boundary) for each in load.children])


def is_bare(load: Load) -> bool:
    """Whether each subscript is an index, and none stands twice."""
    return load.subscripts == load.free


def is_whole(load: Load) -> bool:
    """Whether it reads each entry of its tensor once."""
    return is_bare(load) and covers(load.tensor, load.subscripts)


def in_subscripts(statement: Statement) -> list[Load]:
    """The loads that give positions."""
    return loads(*statement.subscripts, *[each for load in statement.loads for each in load.subscripts])


def tells_apart(place: Load, index: Index) -> bool:
    """Whether points that differ in `index` always address different entries."""
    return any(
        index in each.indices
        if isinstance(each, Group)
        else list(linear(unwrapped(each) if is_padded(each) else each).terms) == [index]
        for each in place.subscripts
    )


@lru_cache(maxsize=4096)
def is_strided(expression: Expression) -> bool:
    """Whether `expression` is a slice or a reshape of a tensor."""
    if not isinstance(expression, Load):
        return False
    count = 0
    for subscript in expression.subscripts:
        count += len(subscript.children) if isinstance(subscript, Group) else bool(subscript.free)
        if not isinstance(subscript, Index | Group) and not (
            len(subscript.free) < 2 and linear(subscript).is_affine
        ):
            return False
    return count == len(expression.free)


@dataclass(frozen=True, slots=True)
class ExclusiveProduct:
    """`prod[k](where(k == j, 1, factor))`: for each j, the product of all the other factors."""

    factor: Expression
    along: tuple[Index, ...]  # k
    left_out: tuple[Index, ...]  # j


def as_exclusive_product(expression: Expression) -> ExclusiveProduct | None:
    if not (isinstance(expression, Reduce) and expression.reduction == "prod"):
        return None
    if not (build.is_call(expression.body, "where") and build.is_constant(expression.body.arguments[1], 1)):
        return None
    condition, _, factor = expression.body.arguments
    partners: dict[Expression, Expression] = {}
    pending = [condition]
    while pending:
        part = pending.pop()
        if build.is_call(part, "logical_and"):
            pending += part.arguments
        elif build.is_call(part, "equal"):
            one, two = part.arguments if part.arguments[0] in expression.indices else part.arguments[::-1]
            if partners.setdefault(one, two) is not two:
                return None
        else:
            return None
    left_out = [
        partner
        for index in expression.indices
        if isinstance(partner := partners.get(index), Index) and partner.extent is index.extent
    ]
    if not len(set(left_out)) == len(partners) == len(expression.indices):
        return None
    if not set(left_out).isdisjoint([*factor.free, *expression.indices]):
        return None
    return ExclusiveProduct(factor, expression.indices, tuple(left_out))


def is_search(expression: Expression) -> TypeGuard[Reduce]:
    return isinstance(expression, Reduce) and expression.reduction in ("argmax", "argmin")


def copies_its_terms(node: Reduce) -> bool:
    """Whether whole-array operations need the terms in an array of their own, even where they are a view."""
    return is_search(node) or (node.reduction == "sum" and node.dtype.char in "fF")


def inner_reductions(root: Expression) -> set[Expression]:
    """The reductions inside another or inside a contested term. A kernel adds those up in a fixed order."""
    roots = [node.children[0] for node in walk(root) if isinstance(node, Reduce) or is_contested(node)]
    return {node for node in walk(*roots) if isinstance(node, Reduce)}
