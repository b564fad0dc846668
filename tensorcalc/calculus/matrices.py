"""Writes a matrix function's rules into a backward pass."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tensorcalc.binding.bind import bind_tensors
from tensorcalc.language import build
from tensorcalc.language.expressions import Expression, Load, Tensor
from tensorcalc.language.kinds import by_kind
from tensorcalc.language.matrix_functions import MATRIX_FUNCTIONS
from tensorcalc.language.statements import Block, Routine, axis_indices, is_ellipsis_extent
from tensorcalc.language.zeros import without_zeros
from tensorcalc.notation import parse


def cotangents_of_matrices(
    block: Block,
    function: str,
    operands: Sequence[Tensor],
    factors: Sequence[Tensor],
    cotangents: Sequence[Tensor | None],
) -> list[Tensor]:
    """The cotangent of each operand. Among those of the factors, None is zero."""
    row = MATRIX_FUNCTIONS[function]
    known = dict(zip("AB", operands, strict=False)) | dict(zip(row.factors, factors, strict=True))
    seeds = {f"d{name}": each for name, each in zip(row.factors, cotangents, strict=True) if each}
    uses_vectors = seeds.keys() != {"dS"}
    if row.phase and uses_vectors and operands[0].dtype.kind == "c":
        seeds |= _written(block, row.phase, known, seeds)
    gradients = _written(block, row.pullback, known, seeds)
    if not (row.residual and uses_vectors):
        return list(gradients.values())
    further = _written(block, row.pullback, known, _written(block, row.residual, known, gradients))
    entry = axis_indices(operands[0].shape)
    return [block.define("dA", entry, build.add(*[Load(each["dA"], entry) for each in (gradients, further)]))]


def _written(
    block: Block, rule: str, known: Mapping[str, Tensor], cotangents: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    """Add the statements of `rule` to `block`, and return its results by name."""
    given = {**known, **cotangents}
    stand_ins = {Tensor(name, tensor.shape, tensor.dtype): tensor for name, tensor in given.items()}
    names, routine = _bound(rule, tuple(stand_ins))
    return dict(zip(names, block.include(routine, stand_ins), strict=True))


@by_kind
def _bound(rule: str, given: tuple[Tensor, ...]) -> tuple[tuple[str, ...], Routine]:
    batch = [
        "..." if is_ellipsis_extent(extent) else f"b{axis}" for axis, extent in enumerate(given[0].shape[:-2])
    ]
    source = parse(rule.replace("@,", "".join([f"{name}," for name in batch])).replace("@", ",".join(batch)))
    tensors = {tensor.name: tensor for tensor in given}
    absent = [name for name in source.inputs if name not in tensors]
    zeros = [Tensor(name, tensors[name[1:]].shape, tensors[name[1:]].dtype) for name in absent]
    routine = bind_tensors(source, [*given, *zeros])
    statements = [statement.map(_marked) for statement in routine.statements]
    zeros += [statement.target for statement in statements if build.is_constant(statement.body, 0)]
    return source.outputs, without_zeros(routine.with_statements(statements), zeros)


def _marked(body: Expression) -> Expression:
    """`x - stop_gradient(x)` as a variation, which the planner knows to be zero."""
    value = body.children[0] if build.is_call(body, "add") else None
    is_variation = value and body is build.subtract(value, build.call("stop_gradient", value))
    return build.call("variation", value) if value and is_variation else body
