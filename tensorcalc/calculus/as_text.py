"""The gradient of a written program, as a written program."""

from __future__ import annotations

from collections.abc import Sequence

from tensorcalc.binding.bind import bind_symbolically
from tensorcalc.binding.promotion import gradient_type
from tensorcalc.binding.unbind import unbind
from tensorcalc.binding.usage import Usage
from tensorcalc.calculus.reverse import with_gradients
from tensorcalc.calculus.tidying import tidied
from tensorcalc.language.expressions import COMPLEX, Tensor
from tensorcalc.language.simplify import simplify
from tensorcalc.language.statements import Routine
from tensorcalc.language.syntax import Source, target_names


def derive_source(source: Source, usage: Usage, wrt: Sequence[str], complex: bool) -> Source:
    taken = {*source.inputs, *target_names(*source.statements)}
    cotangent_names = [_free_name(f"d{name}", taken) for name in source.outputs]
    gradient_names = [_free_name(f"d{name}", taken) for name in wrt]
    bound, assumed = bind_symbolically(source, usage, complex, reserved=cotangent_names)
    routine = simplify(bound)
    cotangents = [
        Tensor(name, output.shape, COMPLEX if complex else gradient_type(output.dtype))
        for name, output in zip(cotangent_names, routine.outputs, strict=True)
    ]
    inputs = {tensor.name: tensor for tensor in routine.inputs}
    full = with_gradients(routine, [inputs[name] for name in wrt], cotangents, as_text=True)
    gradients = simplify(Routine(full.inputs, full.statements, full.outputs[len(cotangents) :]))
    return unbind(tidied(gradients), gradient_names, real=not complex, known=taken, assumed=assumed)


def _free_name(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    taken.add(name)
    return name
