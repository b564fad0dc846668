"""Tells a macro's statement from its options, and hands it to the translator of its package."""

from __future__ import annotations

from collections.abc import Iterator

from tensorcalc.notation.julia.contractions import contraction
from tensorcalc.notation.julia.loops import REDUCTIONS, Loops, Settings
from tensorcalc.notation.julia.syntax import (
    Part,
    Pasted,
    julia_tree,
    kind_of,
    operands_of,
    unbracketed,
    word_of,
)

#: For each macro, the options that change no value.
_TUNING = {
    "tullio": ("threads", "fastmath", "avx", "tensor", "cuda", "grad", "nograd", "verbose"),
    **dict.fromkeys(
        ("tensor", "tensoropt"), ("order", "opt", "backend", "allocator", "contractcheck", "costcheck")
    ),
    **dict.fromkeys(("einsum", "einsimd", "vielsum", "vielsimd"), ()),
}


def translated(text: str) -> str:
    """Of a text as `syntax.shown` gives it."""
    pasted = Pasted(text)
    return "\n".join(
        [statement for line in julia_tree(text).children for statement in _statements(pasted, line)]
    )


def _statements(pasted: Pasted, line: Part) -> Iterator[str]:
    *assigned, macro = line.children
    tag, arguments = macro.children[0], operands_of(macro)
    if (name := tag.partition("@")[2]) not in _TUNING:
        raise pasted.refusal(tag, advice="The macros are `@tullio`, `@tensor`, `@tensoropt` and `@einsum`.")
    if assigned[1:] not in ([], ["="]):
        raise pasted.refusal(assigned[1])
    result = pasted.name(assigned[0]) if assigned else "result"
    known = (*_TUNING[name], *("init", "pad") * (name == "tullio"))
    options = {word_of(each.children[0]): each.children[2] for each in arguments if _is_option(each, known)}
    rest = [each for each in arguments if not _is_option(each, known)]
    if not name.startswith("tensor"):
        yield _loop_statement(pasted, macro, rest, Settings(name != "tullio", None, [], options), result)
        return
    # The costs that `@tensoropt` takes first only choose an order.
    statement = _only(pasted, macro, rest[name == "tensoropt" and len(rest) == 2 :])
    for each in operands_of(statement) if kind_of(statement) == "block" else [statement]:
        target, operator, right = each.children if kind_of(each) == "assignment" else (None, ":=", each)
        yield contraction(pasted, target, operator, right, result)


def _is_option(argument: Part, known: tuple[str, ...]) -> bool:
    return (
        kind_of(argument) == "assignment"
        and argument.children[1] == "="
        and word_of(argument.children[0]) in known
    )


def _only(pasted: Pasted, macro: Part, candidates: list[Part]) -> Part:
    if not candidates:
        raise pasted.refusal(macro, "it has no statement")
    statement = max(
        candidates, key=lambda each: (kind_of(each) in ("assignment", "block"), len(pasted.at(each)))
    )
    for other in [each for each in candidates if each is not statement]:
        raise pasted.refusal(other, "it is no option of this macro")
    return unbracketed(statement)


def _loop_statement(
    pasted: Pasted, macro: Part, arguments: list[Part], settings: Settings, result: str
) -> str:
    candidates, ranges = [], []
    for argument in arguments:
        inner = operands_of(argument) if kind_of(argument) == "tuple" else [unbracketed(argument)]
        if inner and all([kind_of(each) == "member" for each in inner]):
            ranges += inner
        elif kind_of(argument) == "reduction" or (kind_of(argument) == "bracketed" and word_of(inner[0])):
            settings = settings._replace(reduction=pasted.at(argument).strip("( )"))
            if settings.reduction not in REDUCTIONS:
                raise pasted.refusal(
                    argument, advice=f"The reductions are {' '.join([f'({n})' for n in REDUCTIONS])}."
                )
        else:
            candidates.append(argument)
    if kind_of(statement := _only(pasted, macro, candidates)) != "assignment":
        raise pasted.refusal(statement, "it assigns nothing")
    target, operator, right = statement.children
    return Loops(pasted, settings._replace(ranges=ranges)).statement(target, operator, right, result)
