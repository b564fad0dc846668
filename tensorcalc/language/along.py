"""The functions that work along an index and leave it free, such as `softmax[j](…)` and `cumsum[j](…)`.

As written, each is a `Call` whose first argument is the `Group` of its indices, so that they count as free.
Binding turns it into ordinary statements and `Lengthwise` ones.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tensorcalc.language.expressions import Call, Expression, Group, Index
from tensorcalc.language.matrix_functions import ENTRY_FUNCTIONS
from tensorcalc.language.syntax import REDUCED_VALUE

#: Each running reduction, and the reduction whose partial results it gives.
RUNNING = {"cumsum": "sum", "cumprod": "prod", "cummax": "max", "cummin": "min", "logcumsumexp": "logsumexp"}
SOFTMAXES = ("softmax", "log_softmax")
ALONG = (*SOFTMAXES, *RUNNING, "stack", *ENTRY_FUNCTIONS)

_REVERSED = " reversed"


class Along(NamedTuple):
    function: str
    indices: tuple[Index, ...]
    #: The formulas of a `stack`. Any other function has one, and a second may be the decay of
    #: `cumsum`, or what `funm` makes of an eigenvalue, which is `REDUCED_VALUE`.
    values: Sequence[Expression]
    is_reversed: bool = False

    @property
    def call(self) -> Call:
        return Call(self.function + _REVERSED * self.is_reversed, (Group(self.indices), *self.values))


def as_along(node: Expression) -> Along | None:
    if not (isinstance(node, Call) and isinstance(group := node.arguments[0], Group)):
        return None
    function = node.function.removesuffix(_REVERSED)
    return Along(function, group.indices, node.arguments[1:], function != node.function)


def reads_reduced_value(root: Expression) -> bool:
    """Whether it has a finaliser's `_`. In the function of a `funm`, `_` is an eigenvalue instead."""
    pending, seen = [root], {root}
    for node in pending:
        along = as_along(node)
        parts = along.values[:1] if along and along.function == "funm" else node.children
        pending += [part for part in parts if part not in seen]
        seen.update(parts)
    return REDUCED_VALUE in seen
