"""Reading right sides."""

from __future__ import annotations

from tensorcalc.language.along import ALONG
from tensorcalc.language.expressions import ELLIPSIS, Call, Constant, Expression, Reduce, Size, free_indices
from tensorcalc.language.functions import ALIASES, FUNCTIONS, REDUCTIONS
from tensorcalc.language.matrix_functions import DETERMINANTS, ENTRY_FUNCTIONS, MATRIX_FUNCTIONS
from tensorcalc.language.traversal import written_size
from tensorcalc.limits import DEEPEST
from tensorcalc.notation.along import read_along
from tensorcalc.notation.equivalents import equivalent
from tensorcalc.notation.formulas import put_in_place
from tensorcalc.notation.matrices import check_matrix_indices, read_funm, without_matrix_indices
from tensorcalc.notation.operators import compared, multiplied, negated, nested, summed
from tensorcalc.notation.refusals import Excess, Refusal, Span, Spanned, brief, counted, listing, too_deep
from tensorcalc.notation.restrictions import restricted_reduction
from tensorcalc.notation.scope import Scope, name_of
from tensorcalc.notation.subscripts import ValueReader, read_load, read_position
from tensorcalc.notation.tree import Node
from tensorcalc.notation.unknown import not_a_reduction, unknown_function
from tensorcalc.notation.words import (
    BOUNDARIES,
    CALLABLE,
    CONSTANTS,
    REARRANGEMENTS,
    SUGAR,
    read_number,
)


def read_value(node: Node, scope: Scope) -> Expression:
    expression = _READERS[node.kind](node, scope)
    scope.usage.nodes.setdefault(expression, node)
    return expression


def check_size(expression: Expression, where: Spanned) -> None:
    """Refuse what later stages could not recurse through, or write out."""
    length = where.stop - where.start
    if length < DEEPEST // 2:
        return
    size, depth = written_size(expression)
    if depth > DEEPEST:
        raise too_deep(where)
    # Each `_` of a finaliser, and the middle of `a < b < c`, is a copy, and copies of copies multiply.
    if size > 10_000 + 4 * length:
        raise Excess("This is too large when written out.", where, "Split it into several statements.")


def apply_function(name: str, arguments: list[Expression], node: Node) -> Expression:
    """The function that `name` spells, applied to as many arguments as it takes."""
    function = ALIASES.get(name, name)
    if function in ("max", "min") and len(arguments) > 2:
        return nested(function, arguments, node)
    arity = SUGAR.get(function) or FUNCTIONS[function].arity or 2
    if len(arguments) != arity:
        cause = f"`{name}` takes {counted(arity, 'argument')}, not {len(arguments)}."
        if function == "atan" and len(arguments) == 2:
            raise Refusal(cause, node, "Write `atan2(y, x)`.")
        example = "condition, a, b" if function == "where" else ("x", "a, b", "x, low, high")[arity - 1]
        base = " For another base, divide by the logarithm of that." if function == "log" else ""
        raise Refusal(cause, node, f"Its form is `{name}({example})`.{base}")
    if function == "negative":
        return negated(arguments[0])
    if function == "square":
        return Call("power", (arguments[0], Constant(2)))
    if function in ("clip", "clamp"):
        return Call("min", (Call("max", tuple(arguments[:2])), arguments[2]))
    return Call({"pow": "power", "mod": "remainder"}.get(function, function), tuple(arguments))


def _read_number(node: Node, scope: Scope) -> Expression:
    value = read_number(node.word, node)
    if isinstance(value, complex) and value != 1j:
        digits = node.word[:-1]
        for letter in (node.word[-1], "j"):
            if scope.has_index(letter):
                is_divisor, is_base = _binds_tightly(node, scope)
                brackets = "({})" if node.bracketed or is_divisor or is_base else "{}"
                # `2j^2` is `2*j^2`, but `(2*im)^2`.
                multiple = ("{}" if is_base else brackets).format(f"{digits}*{letter}")
                offers = [
                    scope.text.offer(node, multiple, f"the position of {letter}"),
                    scope.text.offer(node, brackets.format(f"{digits}*im"), "the imaginary number"),
                ][is_divisor and is_base :]
                cause = f"`{node.word}` could be imaginary, or a multiple of the index {letter}."
                raise Refusal(cause, node, offers=offers)
    return Constant(value)


def _binds_tightly(node: Node, scope: Scope) -> tuple[bool, bool]:
    """Whether a `/` or a `^` comes before the number, and whether a `^` follows it."""
    before, after = scope.text.code[: node.start].rstrip(), scope.text.code[node.stop :].lstrip()
    return before.rstrip("+- ").endswith(("/", "%", "^")), after.startswith("^") and not node.bracketed


def _read_name(node: Node, scope: Scope) -> Expression:
    name = node.word
    if name == "_":
        if scope.reduced_value is None:
            raise Refusal("`_` has a value only in a finaliser.", node, "Write one like `|> log(_) / 2`.")
        return scope.reduced_value
    if name in scope.local or name in scope.outer:
        return scope.read_index(node)
    if name in scope.usage.local_indices:
        cause = f"The index {name} is local to a reduction, and this is outside it."
        offers = [scope.text.offer(node, f"${name}", f"if {name} is also a scalar")]
        raise Refusal(cause, node, "Move this inside the reduction, or rename its index.", offers)
    if name in CONSTANTS:
        scope.usage.constants.setdefault(name, []).append(node)
        return Constant(CONSTANTS[name])
    return scope.read_scalar(node)


def _read_unary(node: Node, scope: Scope) -> Expression:
    operand = read_value(node.children[0], scope)
    if node.word == "~":
        return Call("logical_not", (operand,))
    return negated(operand) if node.word == "-" else operand


def _operands(node: Node, scope: Scope) -> list[Expression]:
    return [read_value(child, scope) for child in node.children]


def _read_comparison(node: Node, scope: Scope) -> Expression:
    if any(_is_bare_logic(child) for child in node.children):
        raise _logic_in_comparison(node, scope)
    return compared(node, _operands(node, scope))


def _is_bare_logic(node: Node) -> bool:
    return node.kind in ("and", "or") and not node.bracketed


def _logic_in_comparison(node: Node, scope: Scope) -> Refusal:
    def flatten(part: Node) -> list[Node]:
        items = []
        for child, operator in zip(part.children, (*part.operators, None), strict=True):
            items += flatten(child) if _is_bare_logic(child) else [child]
            items += [operator] if operator else []
        return items

    def bracket(runs: list[list[Node]]) -> list[tuple[Span, str]]:
        opens = [(Span(run[0].start, run[0].start), "(") for run in runs]
        return opens + [(Span(run[-1].stop, run[-1].stop), ")") for run in runs]

    signs: list[Node] = []
    runs: list[list[Node]] = [[]]
    for item in flatten(node):
        if item.kind == "operator" and item.word in "&|":
            signs.append(item)
            runs.append([])
        else:
            runs[-1].append(item)
    sign = signs[0].word
    logic = [[child] for child in node.children if _is_bare_logic(child)]
    offers = [
        scope.text.offer_all(bracket([run for run in runs if len(run) > 1]), "comparing first"),
        scope.text.offer_all(bracket(logic), f"{sign} first, as Python reads it"),
    ]
    cause = f"It is unclear whether `{sign}` or the comparison comes first."
    return Refusal(cause, signs[0], offers=offers)


def _read_reduce(node: Node, scope: Scope) -> Expression:
    *heads, body = node.children
    name = node.word
    if name in REARRANGEMENTS or (name in MATRIX_FUNCTIONS and name not in (*ALONG, *DETERMINANTS)):
        raise unknown_function(node, scope)
    if name not in (*REDUCTIONS, *ALONG, *DETERMINANTS):
        raise not_a_reduction(node, scope)
    if scope.index_free:
        advice = "Compute it in an earlier statement."
        raise Refusal(f"{scope.index_free} cannot hold a reduction.", node, advice)
    misfit = next((head for head in heads if head.kind not in ("index", "ellipsis")), None)
    if misfit and (refusal := restricted_reduction(node, scope)):
        raise refusal
    if misfit or not heads:
        advice = f"Write `{name}[j](…)`. For a range, end the statement with a clause: `(j in range(3))`."
        raise Refusal(f"`{name}` takes bare indices in its square brackets.", misfit or node, advice)
    indices = tuple([ELLIPSIS if head.kind == "ellipsis" else scope.read_index(head) for head in heads])
    if len(set(indices)) < len(indices):
        raise Refusal(f"`{name}` lists an index twice.", node, "List each once.")
    if name in (*ENTRY_FUNCTIONS, *DETERMINANTS):
        check_matrix_indices(node, indices)
    if name == "funm":
        return read_funm(node, indices, scope, read_value)
    if name in ALONG:
        return read_along(node, indices, scope, read_value)
    if body.kind == "arguments":
        advice = "For a list of formulas, write `stack[c](a, b)` inside it."
        raise Refusal(f"`{name}` takes one formula.", body.children[1], advice)
    if name in ("argmax", "argmin") and (len(indices) > 1 or indices[0] is ELLIPSIS):
        raise Refusal(
            f"`{name}` needs exactly one index.", node, "Reduce the others first, or merge the axes."
        )
    hidden = [index for index in indices if scope.reduced_value and index in scope.reduced_value.free]
    if hidden:
        cause = f"An earlier finaliser uses the index {hidden[0].name}, which this reduction would hide."
        raise Refusal(cause, node, "Give the reduction's index another name.")
    return Reduce(
        name, indices, read_value(body, scope._replace(local=scope.local | {i.name for i in indices}))
    )


def _read_call(node: Node, scope: Scope) -> Expression:
    name = node.word
    if name in scope.vocabulary.meanings:
        return put_in_place(node, _operands(node, scope), scope)
    reduction = ALIASES.get(name, name)
    if name in (*ENTRY_FUNCTIONS, *DETERMINANTS):
        raise without_matrix_indices(node, scope)
    if name in ALONG:
        raise _along_without_index(node, scope)
    if reduction in REDUCTIONS and (name not in CALLABLE or _positional(node) < 2):
        raise _reduction_without_indices(node, reduction, scope)
    if name not in CALLABLE or (name in BOUNDARIES and len(node.children) == 1):
        raise unknown_function(node, scope)
    if name == "size":
        return _read_size(node, scope)
    return apply_function(name, _operands(node, scope), node)


def _positional(node: Node) -> int:
    return sum(child.kind != "keyword" for child in node.children)


def _reduction_without_indices(node: Node, reduction: str, scope: Scope) -> Refusal:
    offers = []
    if len(node.children) == 1:
        free = [index.name for index in read_value(node.children[0], scope).free]
        implied = [name for name in free if name not in scope.targeted and name not in scope.local]
        for names in filter(None, [implied] if implied else [free[-1:], free]):
            named = f"{reduction}[{','.join(names)}]"
            offers.append(scope.text.offer(name_of(node, scope), named, f"over {listing(names)}"))
    advice = f"Name them in square brackets, as in `{reduction}[j](A[i,j])`."
    cause = f"`{node.word}` does not say which indices it reduces."
    return (None if offers else equivalent(cause, node, scope)) or Refusal(cause, node, advice, offers)


def _along_without_index(node: Node, scope: Scope) -> Refusal:
    name, formulas = node.word, [child for child in node.children if child.kind != "keyword"]
    free = [index.name for index in free_indices([read_value(each, scope) for each in formulas])]
    if name == "stack":
        names = sorted(scope.targeted.difference(free))
    else:
        names = sorted(free, key=scope.targeted.__contains__)[::-1]  # the target's first, and from the last
    arguments = ", ".join(map(scope.text.at, formulas))
    offers = [scope.text.offer(node, f"{name}[{each}]({arguments})", f"along {each}") for each in names]
    advice = f"Name it in square brackets, as in `{name}[j](…)`."
    # A keyword such as `axis=0` has no place in the offers, but any other must not be lost.
    is_complete = all([child.word in ("axis", "dim", "dims") for child in node.children[len(formulas) :]])
    return Refusal(f"`{name}` does not say which index it runs along.", node, advice, offers * is_complete)


def _read_boundary(node: Node, scope: Scope) -> Expression:
    """`mod(i, n)` or `clamp(i, low, high)` in a subscript."""
    first, *others = node.children
    arguments = [read_position(first, scope, read_value), *[read_value(each, scope) for each in others]]
    if node.word in scope.vocabulary.meanings:
        return put_in_place(node, arguments, scope)
    return apply_function(node.word, arguments, node)


def _read_size(node: Node, scope: Scope) -> Expression:
    if len(node.children) == 2 and node.children[0].kind == "name":
        tensor = scope.read_tensor(node.children[0])
        axis = read_value(node.children[1], scope)
        if isinstance(axis, Constant) and type(axis.value) is int:
            size = Size(tensor, axis.value)
            scope.place(size, node)
            return size
    advice = "Write `size(A, 0)` for the first axis of A, or `size(A, -1)` for the last."
    raise Refusal("`size` takes a tensor's name and the number of an axis.", node, advice)


def _refuse_keyword(node: Node, scope: Scope) -> Expression:
    advice = "Pass arguments by position. To compare, write `==`."
    raise Refusal(f"This function has no keyword `{brief(node.word)}`.", node, advice)


_READERS: dict[str, ValueReader] = {
    "load": lambda node, scope: read_load(node, scope, read_value),
    "scalar": lambda node, scope: scope.read_scalar(node),
    "sum": lambda node, scope: summed(node, _operands(node, scope)),
    "product": lambda node, scope: multiplied(node, _operands(node, scope)),
    "power": lambda node, scope: Call("power", tuple(_operands(node, scope))),
    "and": lambda node, scope: nested("logical_and", _operands(node, scope), node),
    "or": lambda node, scope: nested("logical_or", _operands(node, scope), node),
    "number": _read_number,
    "name": _read_name,
    "unary": _read_unary,
    "comparison": _read_comparison,
    "reduce": _read_reduce,
    "call": _read_call,
    "boundary": _read_boundary,
    "keyword": _refuse_keyword,
}
