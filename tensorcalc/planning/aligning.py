"""Names the indices of a large tensor's readers as its definition does, so that their terms can be shared."""

from __future__ import annotations

from tensorcalc.language.expressions import Expression, Index, Reduce, Tensor
from tensorcalc.language.rewriting import fresh_index, substitute
from tensorcalc.language.shapes import covers, size
from tensorcalc.language.sizes import typical
from tensorcalc.language.statements import Define, Routine, Statement
from tensorcalc.planning.fusion import ALWAYS_STORABLE


def aligned(routine: Routine) -> Routine:
    """In a flat routine, `y[i] := sum[j](f[j,i])` becomes `y[j] := sum[i](f[i,j])` after `f[i,j] := …`."""
    names: dict[Tensor, tuple[Index, ...]] = {}
    statements: list[Statement] = []
    for statement in routine.statements:
        if isinstance(statement, Define):
            read = [each for each in statement.loads if each.tensor in names and each.subscripts == each.free]
            if read and isinstance(statement.body, Reduce):
                load = max(read, key=lambda each: typical(size(each.tensor)))
                if covers(load.tensor, load.free) and load.free != names[load.tensor]:
                    statement = _renamed(
                        statement, statement.body, dict(zip(load.free, names[load.tensor], strict=True))
                    )
            # Each short length is a class of its own, so to ask for it would tie the plan to one shape.
            entries = size(statement.target)
            if 16 * entries > ALWAYS_STORABLE and typical(entries) > ALWAYS_STORABLE:
                names[statement.target] = statement.indices
        statements.append(statement)
    return routine.with_statements(statements)


def _renamed(statement: Define, body: Reduce, new: dict[Index, Index]) -> Define:
    own = (*statement.indices, *body.indices)
    if len(set(own)) < len(own):
        return statement
    for index in [each for each in own if each not in new]:
        new[index] = fresh_index(index, list(new.values()))
    values: dict[Index, Expression] = dict(new)
    total = Reduce(body.reduction, tuple([new[each] for each in body.indices]), substitute(body.body, values))
    return Define(statement.target, tuple([new[each] for each in statement.indices]), total)
