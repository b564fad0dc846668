"""Gradients, tangents, Jacobians and Hessians, all made from reverse mode."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tensorcalc.binding.promotion import gradient_type
from tensorcalc.calculus.batching import batch_indices, batched
from tensorcalc.calculus.reverse import cotangents_for, with_gradients
from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.diagonals import on_diagonal
from tensorcalc.language.expressions import Expression, Load, Tensor
from tensorcalc.language.shapes import axis_indices, size
from tensorcalc.language.simplify import simplify
from tensorcalc.language.statements import Define, Routine


def with_gradients_of_sum(routine: Routine, wrt: Sequence[Tensor]) -> Routine:
    """A routine that also returns the gradients of the sum of all the outputs' entries."""
    ones = cotangents_for(routine)
    full = with_gradients(routine, wrt, ones)
    seeds = [Define(each, axis_indices(each.shape), build.constant(1, each.dtype)) for each in ones]
    return Routine(routine.inputs, (*seeds, *full.statements), full.outputs)


def with_tangents(routine: Routine, wrt: Sequence[Tensor]) -> Routine:
    """A routine that also takes a tangent for each of `wrt`, and also returns the outputs' tangents.

    The gradients are linear in the cotangents, so differentiating them once more transposes that map.
    """
    count = len(routine.outputs)
    cotangents = cotangents_for(routine)
    first = simplify(with_gradients(routine, wrt, cotangents))
    tangents = cotangents_for(first)[count:]
    second = with_gradients(first, cotangents, (*[None] * count, *tangents))
    outputs = (*second.outputs[:count], *second.outputs[count + len(wrt) :])
    seeds = [Define(each, axis_indices(each.shape), _arbitrary(each)) for each in cotangents]
    return simplify(Routine((*routine.inputs, *tangents), (*seeds, *second.statements), outputs))


def _arbitrary(cotangent: Tensor) -> Expression:
    """Only warnings still read a cotangent after that. One without a pattern sets off any that applies."""
    entry, real = axis_indices(cotangent.shape), build.real_type(cotangent.dtype)
    angle: Expression = build.constant(1, real)
    for index in [each for each in entry if not each.is_ellipsis]:
        angle = build.multiply(37, build.call("sin", build.add(angle, build.cast(index, real))))
    turned = build.call("exp", build.multiply(1j, build.cast(angle, np.result_type(real, np.complex64))))
    return build.cast(turned if cotangent.dtype.kind == "c" else build.call("cos", angle), cotangent.dtype)


def jacobians(routine: Routine, wrt: Sequence[Tensor], shared: int = 0) -> Routine:
    """A routine that returns, for each output and then each of `wrt`, the output's derivatives to it.

    The first `shared` axes of both are a batch of independent members, which the derivatives have once.
    """
    block = Block.beside(routine)
    results: list[Tensor] = []
    for output in routine.outputs:
        single = Routine(routine.inputs, routine.statements, (output,))
        if size(output) <= sum(map(size, wrt)):
            full = with_gradients(single, wrt, cotangents_for(single))
            for rows in _for_every_seed(full, shared, block):
                entry, rank = axis_indices(rows.shape), len(output.shape) - shared
                order = (*entry[rank : rank + shared], *entry[:rank], *entry[rank + shared :])
                results.append(block.define(rows.name, order, Load(rows, entry)) if order != entry else rows)
            continue
        for tensor in wrt:
            (columns,) = _for_every_seed(with_tangents(single, [tensor]), shared, block)
            entry, rank = axis_indices(columns.shape), len(tensor.shape) - shared
            value = build.cast(Load(columns, entry), gradient_type(tensor.dtype))
            results.append(block.define(columns.name, (*entry[rank:], *entry[:rank]), value))
    return Routine(routine.inputs, tuple(block.statements), tuple(results))


def _for_every_seed(full: Routine, shared: int, block: Block) -> list[Tensor]:
    """Write `full` into `block`, with each unit array in turn as its last input. Returns its derivatives.

    The unit arrays are repeated along the first `shared` axes.
    """
    linear = Routine(full.inputs, full.statements, full.outputs[1:])
    *inputs, seed = linear.inputs
    batch, entry = batch_indices(linear, seed.shape[shared:]), axis_indices(seed.shape)
    conditions = [build.call("equal", *pair) for pair in zip(batch, entry[shared:], strict=True)]
    units = Tensor(seed.name, (*seed.shape[shared:], *seed.shape), seed.dtype)
    identity = Define(units, (*batch, *entry), on_diagonal(conditions, build.constant(1, seed.dtype)))
    many = batched(linear, batch, {seed: units})
    return block.include(Routine(tuple(inputs), (identity, *many.statements), many.outputs))
