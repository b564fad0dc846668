"""Factors of matrices, by the library's LAPACK, and the errors for a matrix that has none."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from operator import itemgetter

from tensorcalc.errors import InputError
from tensorcalc.language.expressions import Load, Tensor
from tensorcalc.language.matrix_functions import MATRIX_FUNCTIONS, MatrixFunction
from tensorcalc.language.shapes import axis_indices, size
from tensorcalc.language.statements import Factor, Lengthwise
from tensorcalc.planning.plan import Factorisation, axes_in_memory, dense_strides
from tensorcalc.planning.target import Array
from tensorcalc.targets.arrays.expressions import record_expression
from tensorcalc.targets.arrays.lengthwise import lengthwise
from tensorcalc.targets.arrays.library import Library
from tensorcalc.targets.arrays.values import Recorder, Stored, proper


def record_factorisation(recorder: Recorder, step: Factorisation) -> dict[Tensor, Stored]:
    library, tape, first = recorder.library, recorder.tape, step.statements[0]
    matrices = []
    for operand in first.operands:
        entry = axis_indices(operand.shape)
        value = record_expression(recorder, Load(operand, entry), ())
        matrices.append(recorder.reshaped(value, proper(entry), operand.lengths))
    compute = (
        partial(lengthwise, library, first) if isinstance(first, Lengthwise) else partial(factors_of, library)
    )
    factors = tape.call(partial(compute, step.statements), *matrices)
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
    if function.startswith("factorise"):  # what is wrong with the matrix is for its users to say
        nothing = MATRIX_FUNCTIONS[function].evaluate(library, matrices[0])
        return [nothing[each.part] for each in statements]
    if triangle := MATRIX_FUNCTIONS[function].triangle:
        matrices = (getattr(xp, triangle)(matrices[0]), *matrices[1:])
    if not any([size(each.target) for each in statements]):
        return [library.full(each.target.lengths, 0, each.target.dtype) for each in statements]
    library.require(xp.all(xp.isfinite(matrices[0])), partial(not_finite, function, operands[0].name))
    parts, failed = [each.part for each in statements], partial(failure, function, operands[0].name)
    try:
        factors = _computed(library, MATRIX_FUNCTIONS[function], parts, *matrices)
    except Exception as error:
        # Each library has a class of its own for this.
        if not type(error).__name__.endswith("LinAlgError"):
            raise
        raise failed() from None
    for factor in () if MATRIX_FUNCTIONS[function].may_be_infinite else factors:
        # NaN on the right side of `solve`, such as a cotangent, passes through as it does anywhere else.
        library.require(xp.all(xp.isfinite(factor)) | ~xp.all(xp.isfinite(matrices[-1])), failed)
    return factors


def not_finite(function: str, name: str) -> InputError:
    return InputError(f"{function.split()[0]} needs finite numbers, but {name} holds NaN or infinity")


def failure(function: str, name: str) -> InputError:
    if flaw := MATRIX_FUNCTIONS[function].flaw:
        advice = "The gradient of logdet needs the inverse too." if function == "inv" else ""
        return InputError(f"{function.split()[0]} failed: {name} {flaw}", advice=advice)
    return InputError(
        f"{function} of {name} overflowed or did not converge", advice=f"Scale {name} to a norm near 1."
    )


def _computed(library: Library, row: MatrixFunction, parts: Sequence[int], *matrices: Array) -> list[Array]:
    if row.values_alone and [list(row.factors)[part] for part in parts] == ["S"]:
        return [row.values_alone(library, *matrices)]
    factors = row.evaluate(library, *matrices)
    return [factors[part] for part in parts]
