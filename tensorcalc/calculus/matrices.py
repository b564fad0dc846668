"""Writes a matrix function's rules into a backward pass."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache

from tensorcalc.binding.bind import bind_tensors
from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import Load, Tensor
from tensorcalc.language.kinds import by_kind
from tensorcalc.language.matrix_functions import MATRIX_FUNCTIONS
from tensorcalc.language.shapes import axis_indices, is_ellipsis_extent
from tensorcalc.language.statements import Routine
from tensorcalc.language.vector_rules import with_warnings
from tensorcalc.language.zeros import without_zeros
from tensorcalc.notation import parse


def cotangents_of_matrices(
    block: Block,
    function: str,
    operands: Sequence[Tensor],
    factors: Sequence[Tensor],
    cotangents: Sequence[Tensor | None],
    are_read: Sequence[bool],
) -> list[Tensor]:
    """The cotangent of each operand. Among those of the factors, None is zero.

    `are_read` tells the factors that a formula reads from those that are only results.
    """
    row, rank = MATRIX_FUNCTIONS[function], len(operands[0].shape) - 2
    known = dict(zip("AB", operands, strict=False)) | dict(zip(row.factors, factors, strict=True))
    seeds = {f"d{name}": each for name, each in zip(row.factors, cotangents, strict=True) if each}
    uses_vectors = seeds.keys() != {"dS"}
    if row.phase and uses_vectors and operands[0].dtype.kind == "c":
        seeds |= written(block, row.phase, known | seeds, rank)
    if not row.residual:
        return list(written(block, row.pullback, known | seeds, rank).values())
    read = {name for name, is_read in zip(row.factors, are_read, strict=True) if is_read}
    gradients = written(
        block, with_warnings(row.pullback, "S" in read, bool(read - {"S"})), known | seeds, rank
    )
    if not uses_vectors:
        return list(gradients.values())
    carried = written(block, row.residual, known | gradients, rank)
    further, entry = written(block, row.pullback, known | carried, rank), axis_indices(operands[0].shape)
    return [block.define("dA", entry, build.add(*[Load(each["dA"], entry) for each in (gradients, further)]))]


def written(block: Block, rule: str, given: Mapping[str, Tensor], rank: int) -> dict[str, Tensor]:
    """Add the statements of `rule` to `block`, and return its results by name. The batch has `rank` axes."""
    stand_ins = {Tensor(name, tensor.shape, tensor.dtype): tensor for name, tensor in given.items()}
    names, routine = _bound(rule, tuple(stand_ins), rank)
    return dict(zip(names, block.include(routine, stand_ins), strict=True))


@by_kind
def _bound(rule: str, given: tuple[Tensor, ...], rank: int) -> tuple[tuple[str, ...], Routine]:
    batch = [
        "..." if is_ellipsis_extent(each) else f"b{axis}" for axis, each in enumerate(given[0].shape[:rank])
    ]
    source = _parsed(
        rule.replace("@,", "".join([f"{name}," for name in batch])).replace("@", ",".join(batch))
    )
    tensors = {tensor.name: tensor for tensor in given}
    absent = [name for name in source.inputs if name not in tensors]
    zeros = [Tensor(name, tensors[name[1:]].shape, tensors[name[1:]].dtype) for name in absent]
    routine = bind_tensors(source, [*given, *zeros])
    zeros += [each.target for each in routine.statements if build.is_constant(each.body, 0)]
    return source.outputs, without_zeros(routine, zeros)


_parsed = lru_cache(maxsize=128)(parse)
