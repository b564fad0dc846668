"""The gradient of a written program, as a written program."""

from __future__ import annotations

from collections.abc import Sequence

from tensorcalc.binding.bind import bind_symbolically
from tensorcalc.binding.naming import with_names_of_copies, written_indices
from tensorcalc.binding.promotion import gradient_type
from tensorcalc.binding.unbind import unbind
from tensorcalc.binding.usage import Usage
from tensorcalc.calculus.reverse import with_gradients
from tensorcalc.calculus.tidying import tidied
from tensorcalc.language.expressions import COMPLEX, Tensor
from tensorcalc.language.simplify import simplify
from tensorcalc.language.statements import Routine
from tensorcalc.language.syntax import Source, outlined, target_names
from tensorcalc.notation.formatting import index_names


def derive_source(source: Source, usage: Usage, wrt: Sequence[str], complex: bool) -> Source:
    taken = {*source.inputs, *target_names(*source.statements)}
    cotangent_names = [_free_name(f"d{name}", taken) for name in source.outputs]
    gradient_names = [_free_name(f"d{name}", taken) for name in wrt]
    bound, assumed = bind_symbolically(source, usage, complex, reserved=cotangent_names)
    routine = simplify(with_names_of_copies(bound, taken))
    cotangents = [
        Tensor(name, output.shape, COMPLEX if complex else gradient_type(output.dtype))
        for name, output in zip(cotangent_names, routine.outputs, strict=True)
    ]
    inputs = {tensor.name: tensor for tensor in routine.inputs}
    full = with_gradients(routine, [inputs[name] for name in wrt], cotangents, as_text=True)
    gradients = simplify(Routine(full.inputs, full.statements, full.outputs[len(cotangents) :]))
    letters = {name for each in outlined(*source.statements) for name in index_names(each)}
    written = written_indices(bound, letters)
    return unbind(tidied(gradients, taken), gradient_names, not complex, taken, written, assumed)


def _free_name(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    taken.add(name)
    return name
