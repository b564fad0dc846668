"""What to say of a function or a reduction that the notation lacks."""

from __future__ import annotations

import re

from tensorcalc.language.along import ALONG
from tensorcalc.language.functions import ALIASES, REDUCTIONS
from tensorcalc.language.matrix_functions import DETERMINANTS, MATRIX_FUNCTIONS
from tensorcalc.notation.equivalents import equivalent
from tensorcalc.notation.hints import square_brackets
from tensorcalc.notation.juxtaposition import trailing_condition
from tensorcalc.notation.refusals import Refusal, Span, Spanned, brief
from tensorcalc.notation.scope import Scope, find_indices, name_of
from tensorcalc.notation.tree import Node
from tensorcalc.notation.words import (
    BOUNDARIES,
    CALLABLE,
    MATRIX_EXAMPLES,
    REARRANGEMENTS,
    SUGAR,
    is_tensor_like,
    slip_for,
)

#: Names that mean exactly one of ours.
_OTHER_NAMES = {
    "ln": "log",
    "logistic": "sigmoid",
    "expit": "sigmoid",
    "sgn": "sign",
    "detach": "stop_gradient",
    "swish": "silu",
    "logsigmoid": "log_sigmoid",
    "loggamma": "lgamma",
    "psi": "digamma",
    "matrix_exp": "expm",
    "erf_inv": "erfinv",
    "is_finite": "isfinite",
    **dict.fromkeys(("concatenate", "cat"), "concat"),
}
_OTHER_REDUCTIONS = {
    **{"amax": "max", "maximum": "max", "amin": "min", "minimum": "min", "product": "prod"},
    **{"logsoftmax": "log_softmax", "cumulative_sum": "cumsum", "cumulative_prod": "cumprod"},
}
_FOR_DERIVATIVES = ("sinc_derivative", "mills_fraction", "warn_if", "variation", "cofactors")
_MATRIX_NAMES = [name for name, row in MATRIX_FUNCTIONS.items() if not row.is_internal and " " not in name]
_INSTEAD = {
    **dict.fromkeys(("len", "length", "shape", "axes"), "The length of an axis is `size(A, 0)`."),
    **dict.fromkeys(("dot", "matmul", "einsum"), "A repeated index is summed: `A[i,j] * x[j]`."),
    **dict.fromkeys(("trace", "tr", "diag"), "Repeat the index: `A[i,i]`."),
    "transpose": "Swap the indices.",
    "norm": "Write `sqrt(sum[i](abs2(x[i])))`.",
    **dict.fromkeys(("delta", "δ", "eye"), "The Kronecker delta is a comparison: `(i == j)`."),
    "tril": "Mask by position: `where(j <= i, A[i,j], 0)`.",
    "triu": "Mask by position: `where(j >= i, A[i,j], 0)`.",
    "masked_fill": "Write `where(mask[i], value, x[i])`.",
    **dict.fromkeys(("topk", "partition"), "Write `v[k], I[k] := sort(x[i], highest=5)`."),
    **dict.fromkeys(
        ("median", "quantile", "percentile"),
        "Sort in a statement of its own, `s[k] := sort(x[i])`, and then read the entries of s that you need.",
    ),
    **dict.fromkeys(("float", "double"), "Write `float64(x)`, or `float32(x)`."),
    **dict.fromkeys(
        ("eig", "eigen", "eigvals"), "It is not available. `eigh` is for Hermitian matrices only."
    ),
    **dict.fromkeys(("sqrtm", "logm"), "For a Hermitian matrix, write `funm(A[i,j], sqrt)`, or with `log`."),
    "range": "A range goes in a clause at the end of the statement: `(i in range(3))`.",
    "zeros": "It must be a whole statement: `Z := zeros(n, m)`.",
    "zeros_like": "It must be a whole statement: `Z := zeros_like(A)`.",
}


def unknown_function(node: Node, scope: Scope) -> Refusal:
    name = node.word
    if example := REARRANGEMENTS.get(name) or MATRIX_EXAMPLES.get(name):
        return Refusal(f"`{name}` must be a whole statement.", node, f"Write it like `{example}`.")
    if name in BOUNDARIES:
        instead = {"mod": " A remainder is `a % b`.", "clamp": " For values, write `clip(x, low, high)`."}
        advice = f"Write `x[{name}(i+1)]`.{instead.get(name, '')}"
        return Refusal(f"`{name}` belongs in a subscript.", node, advice)
    cause = f"There is no function `{brief(name)}`."
    if re.search(rf"(?:\bdef +|[;\n] *){re.escape(name)} *\(", scope.text.code[node.stop :]):
        return Refusal(cause, node, "A definition has to come before its first use.")
    if refusal := equivalent(cause, node, scope):
        return refusal
    if name in _INSTEAD:
        return Refusal(cause, node, _INSTEAD[name])
    reduction, _, index = name.partition("_")
    if reduction in REDUCTIONS and index in find_indices([node], set()):
        offers = [scope.text.offer(name_of(node, scope), f"{reduction}[{index}]")]
        return Refusal(cause, node, "A reduction names its indices in square brackets.", offers)
    if name in _OTHER_NAMES:
        offers = [scope.text.offer(name_of(node, scope), _OTHER_NAMES[name])]
        return Refusal(cause, node, f"Here it is called `{_OTHER_NAMES[name]}`.", offers)
    if meant := slip_for(name, (*CALLABLE, *_MATRIX_NAMES, *REARRANGEMENTS, *REDUCTIONS, *ALONG)):
        return Refusal(cause, node, f"Did you mean `{meant}`?")
    opener = name_of(node, scope).stop
    if scope.text.code.startswith(" (", opener) and (refusal := trailing_condition(scope.text, opener + 1)):
        return refusal
    functions = ", ".join([known for known in CALLABLE if known not in (*ALIASES, *SUGAR, *_FOR_DERIVATIVES)])
    advice = f"It is not available. The functions are {functions}."
    names = [child.word for child in node.children if child.kind == "name"]
    if len(names) == len(node.children) and any(
        [scope.has_index(each) or each in set("ijklmn") for each in names]
    ):
        subscripted = f"If {brief(name)} is a tensor, its subscripts go in square brackets."
        if is_tensor_like(name):
            return Refusal(cause, node, subscripted, [square_brackets(scope.text, node.start)])
        advice += f" {subscripted}"
    elif is_tensor_like(name):
        advice = (
            f"A product needs its `*`, and subscripts go in square brackets. The functions are {functions}."
        )
    return Refusal(cause, node, advice)


def unknown_reduction(name: str, cause: str, where: Spanned, scope: Scope, listed: str) -> Refusal:
    """The refusal of the name at `where`, before square brackets or as a prefix."""
    if name in _OTHER_REDUCTIONS:
        offers = [scope.text.offer(where, _OTHER_REDUCTIONS[name])]
        return Refusal(cause, where, f"Here it is called `{_OTHER_REDUCTIONS[name]}`.", offers)
    meant = slip_for(name, (*REDUCTIONS, *ALONG))
    advice = f"Did you mean `{meant}`?" if meant else _INSTEAD.get(name, "It is not available.")
    return Refusal(cause, where, f"{advice} {listed}")


def not_a_reduction(node: Node, scope: Scope) -> Refusal:
    name, body = node.word, node.children[-1]
    opener = scope.text.code.rfind("(", node.start, body.start)
    known = [each for each in (*REDUCTIONS, *ALONG, *DETERMINANTS) if each not in _FOR_DERIVATIVES]
    listed = f"The reductions are {', '.join(known)}. For a product, write `*` before the bracket."
    is_spaced = scope.text.code[opener - 1] == " "
    if is_tensor_like(name) or (is_spaced and not (name in _OTHER_REDUCTIONS or slip_for(name, REDUCTIONS))):
        cause = f"An operator is missing after {scope.text.quote(Span(name_of(node, scope).start, opener))}."
        return trailing_condition(scope.text, opener) or Refusal(cause, Span(opener, opener + 1), listed)
    cause = f"There is no reduction `{brief(name)}`."
    return equivalent(cause, node, scope) or unknown_reduction(
        name, cause, name_of(node, scope), scope, listed
    )
