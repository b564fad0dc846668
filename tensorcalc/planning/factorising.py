"""Factorises a large matrix once for all that use it, and computes no more eigenvectors than are read."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import Boundary, Expression, Load, Tensor
from tensorcalc.language.liveness import without_dead_statements
from tensorcalc.language.matrix_functions import MATRIX_FUNCTIONS
from tensorcalc.language.positions import linear, unwrapped
from tensorcalc.language.reusing import Reusing, Subset
from tensorcalc.language.scans import with_bodies
from tensorcalc.language.statements import Define, Factor, Routine, Statement, factors_by_call, whole_reads

#: For smaller matrices, a call of SciPy costs more than NumPy's loop over the batch wastes.
LEAST_SIDE = 48
#: Beyond this share of the vectors, it is quicker to compute them all.
_MOST_IN_SUBSET = 8


def is_large(matrix: Tensor) -> bool:
    return matrix.dtype.char in "fdFD" and matrix.lengths[-1] >= LEAST_SIDE and 0 not in matrix.lengths


def factorised_once(routine: Routine) -> Routine:
    """Not within recurrences, whose bodies may still be derived."""
    users = [
        each
        for each in routine.statements
        if type(each) is Factor and MATRIX_FUNCTIONS[each.function].reuses and is_large(each.operands[0])
    ]
    if not users:
        return routine
    formulas = {each.target: each for each in routine.statements if isinstance(each, Define)}
    sources = {each: _source(each.operands[0], formulas) for each in users}
    wanted = {(MATRIX_FUNCTIONS[each.function].reuses, sources[each][0]) for each in users}
    # Those that an earlier run of this pass made are moved to where they are first needed.
    earlier = {
        (own[0].function, own[0].operands[0]): own
        for own in factors_by_call(routine.statements).values()
        if (own[0].function, own[0].operands[0]) in wanted
    }
    block, made = Block.beside(routine), dict[tuple[str, Tensor], tuple[Tensor, ...]]()

    def factors(function: str, matrix: Tensor) -> tuple[Tensor, ...]:
        if (key := (function, matrix)) not in made:
            # The Cholesky factor of a Hermitian matrix serves for everything.
            is_served = function == "factorise" and ("factorise positive", matrix) in wanted
            hints = factors("factorise positive", matrix) if is_served else ()
            trial = block.within()
            trial.factors(function, [matrix], ["factors", "pivots"])
            known = {each.part: each.target for each in earlier.get(key, ())}
            made[key] = tuple([known.get(part, each.target) for part, each in enumerate(trial.statements)])
            block.statements += [
                Reusing(each, function, part, (matrix, *hints)) for part, each in enumerate(made[key])
            ]
        return made[key]

    for statement in routine.statements:
        if isinstance(statement, Factor) and (key := (statement.function, statement.operands[0])) in earlier:
            factors(*key)
        elif isinstance(statement, Factor) and statement in sources:
            (matrix, *turn), function = sources[statement], MATRIX_FUNCTIONS[statement.function].reuses
            hints = factors(function, matrix) if function in MATRIX_FUNCTIONS else ()
            operands = (matrix, *statement.operands[1:], *hints)
            block.statements.append(
                Reusing(statement.target, statement.function, statement.part, operands, *turn)
            )
        else:
            block.statements.append(statement)
    return without_dead_statements(routine.with_statements(block.statements))


def factorised_in_bodies(routine: Routine) -> Routine:
    """So that the factors of a fixed matrix can move out of the loop."""
    return with_bodies(routine, lambda body: factorised_once(factorised_in_bodies(body)))


def _source(matrix: Tensor, formulas: Mapping[Tensor, Define]) -> tuple[Tensor, bool, bool]:
    """The tensor that `matrix` is a copy of, and whether the copy is transposed, and conjugated."""
    if not (formula := formulas.get(matrix)):
        return matrix, False, False
    body, (*batch, row, column) = formula.body, formula.indices
    is_conjugate = build.is_call(body, "conj")
    load = body.children[0] if is_conjugate else body
    orders = [(*batch, row, column), (*batch, column, row)]
    if not (isinstance(load, Load) and load.subscripts in orders and load.tensor.shape == matrix.shape):
        return matrix, False, False
    source, transposed, conjugate = _source(load.tensor, formulas)
    return source, transposed != (load.subscripts == orders[1]), conjugate != is_conjugate


def with_subsets(routine: Routine) -> Routine:
    """For a fused routine, whose loads are those that will run."""
    changed: dict[Statement, Statement] = {}
    for parts in factors_by_call(routine.statements).values():
        matrix, targets = parts[0].operands[0], [each.target for each in parts]
        if type(parts[0]) is not Factor or parts[0].function != "eigh" or not is_large(matrix):
            continue
        side = matrix.lengths[-1]
        spans = list(_columns_read(routine, targets, side))
        for is_highest in (False, True):
            counts = [side - first if is_highest else last + 1 for first, last in spans]
            if counts and all([count * _MOST_IN_SUBSET <= side for count in counts]):
                count = max(1, *map(int, counts))
                changed |= {
                    n: Subset(n.target, n.function, n.part, n.operands, count, is_highest) for n in parts
                }
    if not changed:
        return routine
    return routine.with_statements([changed.get(each, each) for each in routine.statements])


def _columns_read(routine: Routine, factors: Sequence[Tensor], side: int) -> Iterator[tuple[int, int]]:
    """For each use, the first and the last position on the last axis."""
    entire = [*routine.outputs, *[tensor for each in routine.statements for tensor in whole_reads(each)]]
    if not set(factors).isdisjoint(entire):
        yield 0, side - 1
    for load in [load for each in routine.statements for load in each.loads if load.tensor in factors]:
        yield _span(load.subscripts[-1], side)


def _span(subscript: Expression, side: int) -> tuple[int, int]:
    form = linear(unwrapped(subscript))
    wraps = isinstance(subscript, Boundary) and subscript.kind not in ("clamp", "pad")
    return form.bounds() if form.is_affine and not wraps else (0, side - 1)
