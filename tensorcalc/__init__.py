"""Tensor formulas in index notation: their values, their gradients, and the gradients as formulas.

The names below are the public interface. Every submodule is internal.
"""

from tensorcalc.errors import (
    InputError,
    LimitError,
    ParseError,
    ShapeError,
    TensorCalcError,
    TensorCalcWarning,
)
from tensorcalc.interface.einsum.function import einsum
from tensorcalc.interface.functions import (
    compile,
    contract,
    contract_grad,
    derive,
    from_julia,
    hessian,
    jacobian,
    jvp,
    network,
    value_and_grad,
    vjp,
)
from tensorcalc.interface.inspection import explain, graph
from tensorcalc.interface.program import Program
from tensorcalc.interface.registration import register as _register

_register()

__all__ = [
    "InputError",
    "LimitError",
    "ParseError",
    "Program",
    "ShapeError",
    "TensorCalcError",
    "TensorCalcWarning",
    "compile",
    "contract",
    "contract_grad",
    "derive",
    "einsum",
    "explain",
    "from_julia",
    "graph",
    "hessian",
    "jacobian",
    "jvp",
    "network",
    "value_and_grad",
    "vjp",
]
