"""Factors of matrices, by the library's LAPACK, with the phases that the notation fixes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from operator import itemgetter
from typing import Any

from tensorcalc.errors import InputError
from tensorcalc.language.expressions import Load, Tensor
from tensorcalc.language.statements import Factor, axis_indices
from tensorcalc.planning.plan import Factorisation, axes_in_memory, dense_strides
from tensorcalc.planning.target import Array
from tensorcalc.targets.arrays.expressions import record_expression
from tensorcalc.targets.arrays.library import Library
from tensorcalc.targets.arrays.values import Recorder, Stored, proper

#: The factor that can be had for less without the others, and the function that gives it.
_VALUES_ALONE = {"svd": (1, "svdvals"), "eigh": (0, "eigvalsh")}


def record_factorisation(recorder: Recorder, step: Factorisation) -> dict[Tensor, Stored]:
    library, tape, first = recorder.library, recorder.tape, step.statements[0]
    matrices = []
    for operand in first.operands:
        entry = axis_indices(operand.shape)
        value = record_expression(recorder, Load(operand, entry), ())
        matrices.append(recorder.reshaped(value, proper(entry), operand.lengths))
    factors = tape.call(partial(factors_of, library, step.statements), *matrices)
    stored = {}
    for place, statement in enumerate(step.statements):
        target = statement.target
        axes = axes_in_memory(target, dense_strides(target.lengths))
        slot = tape.call(
            library.reshape(tuple([target.lengths[axis] for axis in axes])),
            tape.call(itemgetter(place), factors),
        )
        stored[target] = Stored(tape.call(library.pack, slot), axes)
    return stored


def factors_of(library: Library, statements: Sequence[Factor], *matrices: Array) -> list[Array]:
    xp, function, operands = library.xp, statements[0].function, statements[0].operands
    library.require(xp.all(xp.isfinite(matrices[0])), partial(_not_finite, function, operands[0].name))
    parts, failure = [each.part for each in statements], partial(_failure, function, operands[0].name)
    try:
        factors = _computed(library, function, parts, *matrices)
    except Exception as error:
        # Each library has a class of its own for this.
        if not type(error).__name__.endswith("LinAlgError"):
            raise
        raise failure() from None
    for factor in factors if function != "logdet" else ():
        # NaN on the right side of `solve`, such as a cotangent, passes through as it does anywhere else.
        library.require(xp.all(xp.isfinite(factor)) | ~xp.all(xp.isfinite(matrices[-1])), failure)
    return factors


def _not_finite(function: str, name: str) -> InputError:
    return InputError(f"{function} needs finite numbers, but {name} holds NaN or infinity")


def _failure(function: str, name: str) -> InputError:
    if function == "solve":
        advice = "The gradient of logdet solves with its matrix too."
        return InputError(f"{name} is singular, or so nearly that solve overflows", advice=advice)
    return InputError(
        f"{function} of {name} overflowed or did not converge", advice=f"Scale {name} to a norm near 1."
    )


def _computed(
    library: Library, function: str, parts: Sequence[int], matrix: Array, *others: Array
) -> list[Array]:
    xp = library.xp
    if function == "solve":
        return [xp.linalg.solve(matrix, *others)]
    if function == "logdet":
        return [xp.asarray(xp.linalg.slogdet(matrix)[1])]
    if function == "eigh":
        matrix = matrix / 2 + xp.conj(xp.matrix_transpose(matrix)) / 2
    if function in _VALUES_ALONE and list(parts) == [_VALUES_ALONE[function][0]]:
        values = getattr(xp.linalg, _VALUES_ALONE[function][1])(matrix)
        return [xp.sort(values, axis=-1) if function == "eigh" else values]
    if function == "eigh":
        values, vectors = xp.linalg.eigh(matrix)
        if not library.is_local:  # unlike NumPy, the standard does not promise an order
            order = xp.argsort(values, axis=-1)
            values = xp.take_along_axis(values, order, axis=-1)
            vectors = xp.take_along_axis(
                vectors, xp.broadcast_to(order[..., None, :], vectors.shape), axis=-1
            )
        factors = [values, _with_real_pivots(library, vectors)[0]]
    elif function == "svd":
        left, values, right = xp.linalg.svd(matrix, full_matrices=False)
        left, phases = _with_real_pivots(library, left)
        factors = [left, values, right * xp.matrix_transpose(phases)]
    else:
        factors = _with_real_diagonal(library, *xp.linalg.qr(matrix))
    return [factors[part] for part in parts]


def _phases(xp: Any, entries: Array) -> Array:
    return xp.where(entries == 0, xp.ones_like(entries), entries / xp.abs(entries))


def _with_real_pivots(library: Library, vectors: Array) -> tuple[Array, Array]:
    """The columns, turned so that the largest entry of each is positive; and the phases that they had."""
    xp, magnitudes = library.xp, library.xp.abs(vectors)
    if not vectors.shape[-2]:
        return vectors, xp.sum(vectors, axis=-2, keepdims=True)
    pivots = xp.argmax(magnitudes, axis=-2, keepdims=True)
    phases = _phases(xp, xp.take_along_axis(vectors, pivots, axis=-2))
    if not xp.isdtype(vectors.dtype, "complex floating"):
        return vectors * phases, phases
    is_pivot = xp.reshape(library.positions(vectors.shape[-2]), (-1, 1)) == pivots
    return xp.where(is_pivot, xp.astype(magnitudes, vectors.dtype), vectors * xp.conj(phases)), phases


def _with_real_diagonal(library: Library, left: Array, right: Array) -> list[Array]:
    """LAPACK leaves the diagonal real, so only its signs are to change."""
    xp = library.xp
    phases = _phases(xp, xp.linalg.diagonal(right))
    return [left * xp.expand_dims(phases, axis=-2), right * xp.conj(xp.expand_dims(phases, axis=-1))]
