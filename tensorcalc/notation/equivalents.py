"""Functions of textbooks and of other libraries, written out in ours for the user to paste."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import combinations

from tensorcalc.language.functions import REDUCTIONS
from tensorcalc.notation.juxtaposition import flattened
from tensorcalc.notation.refusals import Offer, Refusal
from tensorcalc.notation.scope import Scope
from tensorcalc.notation.tree import Node

# Adding a float first keeps small integers from wrapping.
_LOG_BETA = "lgamma(0.0 + {0}) + lgamma(0.0 + {1}) - lgamma(0.0 + {0} + {1})"
_LOG_BINOMIAL = "lgamma(1.0 + {0}) - lgamma(1.0 + {1}) - lgamma(1.0 + {0} - {1})"

#: By their names, the formula and where it holds.
_ENTRYWISE = {
    "cot": ("1/tan({0})", ""),
    "sec": ("1/cos({0})", ""),
    "csc cosec": ("1/sin({0})", ""),
    "coth": ("1/tanh({0})", ""),
    "sech": ("1/cosh({0})", ""),
    "csch cosech": ("1/sinh({0})", ""),
    "logit": ("log({0}) - log1p(-{0})", ""),
    "softsign": ("{0}/(1 + abs({0}))", ""),
    "mish": ("{0}*tanh(softplus({0}))", ""),
    "elu": ("where({0} > 0, {0}, expm1({0}))", ""),
    "leaky_relu": ("where({0} > 0, {0}, {1}*{0})", ""),
    "radians deg2rad": ("{0}*pi/180", ""),
    "degrees rad2deg": ("{0}*180/pi", ""),
    "cis": ("exp(im*{0})", ""),
    "trigamma": ("polygamma(1, {0})", ""),
    "normcdf norm_cdf pnorm Phi Φ": ("ndtr({0})", ""),
    "normpdf norm_pdf dnorm": ("exp(-{0}^2/2)/sqrt(2*pi)", ""),
    "heaviside": ("(1 + sign({0}))/2", "which is 1/2 at 0"),
    "gamma Γ": ("exp(lgamma({0}))", "for the gamma function of a positive number"),
    "factorial": ("exp(lgamma({0} + 1.0))", ""),
    "betaln lbeta logbeta": (_LOG_BETA, ""),
    "beta": (f"exp({_LOG_BETA})", "for the beta function of positive numbers"),
    "binomial binom comb choose": (f"exp({_LOG_BINOMIAL})", "for a first argument that is not negative"),
    "delta δ kronecker": ("{0} == {1}", "for Kronecker's delta"),
    "len length": ("size({0}, 0)", "for the first axis"),
}
FORMULAS = {name: formula for names, formula in _ENTRYWISE.items() for name in names.split()}
_ALTERNATING = ("levicivita", "levi_civita", "LeviCivita", "epsilon", "ε")

_SQUARE = "abs2({x} - mean[{i}]({x}))"
#: By NumPy's `ddof`. The sum of `x^0` counts the terms.
_VARIANCES = {
    "0": (f"mean[{{i}}]({_SQUARE})", "dividing by n, as in NumPy"),
    "1": (f"sum[{{i}}]({_SQUARE})/(sum[{{i}}]({{x}}^0) - 1)", "dividing by n - 1, as in PyTorch and Julia"),
}


def equivalent(cause: str, node: Node, scope: Scope) -> Refusal | None:
    """The refusal of a call or a reduction that has a formula here."""
    text = scope.text
    formulas = _reductions(node, scope) or (_entrywise(node, scope) if node.kind == "call" else [])
    if not formulas:
        return None
    offers = [text.offer(node, _fitted(each, node, scope), comment) for each, comment in formulas]
    # A lone offer has its comment in the advice, so that it can be carried on through the next slip.
    formula, comment = formulas[0]
    advice = f"Write `{formula}`{', ' * bool(comment)}{comment}."
    return Refusal(cause, node, advice, offers if offers[1:] else [Offer(offers[0].statement)])


def _entrywise(node: Node, scope: Scope) -> list[tuple[str, str]]:
    if any([each.kind == "keyword" for each in node.children]):
        return []
    arguments = [_operand(each, scope) for each in node.children]
    if node.word in _ALTERNATING and 2 <= len(arguments) <= 4:
        signs = [f"sign({b} - {a})" for a, b in combinations(arguments, 2)]
        return [("*".join(signs), "for Levi-Civita's symbol")]
    # `gamma(i)` is as likely to be a tensor in round brackets.
    if node.word in ("gamma", "beta") and all([scope.has_index(each) for each in arguments]):
        return []
    formula, comment = FORMULAS.get(node.word, ("", ""))
    if not formula or len(set(re.findall(r"\{\d\}", formula))) != len(arguments):
        return []
    if formula.startswith("size") and node.children[0].kind != "name":
        return []
    # An argument that fills a pair of brackets needs none of its own.
    formula = re.sub(r"\(\{(\d)\}\)", r"({bare[\1]})", formula)
    return [(formula.format(*arguments, bare=list(map(scope.text.at, node.children))), comment)]


def _reductions(node: Node, scope: Scope) -> list[tuple[str, str]]:
    """For `var[i](x[i])`, and for `var(x)` as of a vector."""
    arguments: Sequence[Node] = node.children
    if node.kind == "reduce":
        *heads, body = arguments
        arguments = body.children if body.kind == "arguments" else [body]
        index, term = ",".join(map(scope.text.at, heads)), _operand(arguments[0], scope)
    elif arguments and arguments[0].kind == "name" and not scope.has_index(arguments[0].word):
        index = scope.text.unused_index()
        term = f"{arguments[0].word}[{index}]"
    else:
        return []
    options = [scope.text.at(each).replace(" ", "") for each in arguments[1:]]
    if node.word in ("var", "variance", "std") and options in ([], ["ddof=0"], ["ddof=1"]):
        variances = [_VARIANCES[options[0][-1]]] if options else _VARIANCES.values()
        whole = "sqrt({})" if node.word == "std" else "{}"
        return [(whole.format(each.format(i=index, x=term)), comment) for each, comment in variances]
    if options or node.word not in ("norm", *REDUCTIONS):
        return []
    return [
        (f"sqrt(sum[{index}](abs2({term})))" if node.word == "norm" else f"{node.word}[{index}]({term})", "")
    ]


def _operand(node: Node, scope: Scope) -> str:
    is_atom = node.bracketed or node.kind in ("name", "number", "scalar", "load", "call", "reduce")
    return scope.text.at(node) if is_atom else f"({scope.text.at(node)})"


def _fitted(formula: str, node: Node, scope: Scope) -> str:
    """In brackets, unless it is one call or the whole right side."""
    statement = scope.text.statement_at(node.start)
    before, after = scope.text.code[statement.start : node.start], scope.text.code[node.stop : statement.stop]
    is_whole = before.rstrip().endswith(":=") and not after.strip()
    return formula if is_whole or flattened(formula).isidentifier() else f"({formula})"
