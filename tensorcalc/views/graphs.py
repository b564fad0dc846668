"""Draws a program: as a flow of tensors through statements, or its products as tensor networks."""

from __future__ import annotations

import textwrap
from collections.abc import Collection, Iterator, Sequence
from itertools import count

from tensorcalc.errors import InputError
from tensorcalc.language import build
from tensorcalc.language.expressions import Expression, Index, Load, Reduce
from tensorcalc.language.syntax import Assignment, For
from tensorcalc.notation import format_expression, format_statement
from tensorcalc.views.dataflow import Generation
from tensorcalc.views.dot import BACKWARD_COLOURS, FORWARD_COLOURS, Picture, attributes

_LINE_WIDTH = 56
_MOST_LINES = 12
_FONT = "Helvetica"


def _colours(version: Generation) -> dict[str, str]:
    return BACKWARD_COLOURS if version.backward else FORWARD_COLOURS


def flow(versions: Sequence[Generation], results: Collection[Generation]) -> Picture:
    """Tensors are filled, and results outlined twice. The backward part is orange and dashed."""
    numbers = {version: number for number, version in enumerate(versions)}
    lines = [f"node {attributes(fontname=_FONT, fontsize='11')}", f"graph {attributes(ranksep='0.3')}"]
    boxes: dict[int, int] = {}
    counters = frozenset([each.statement.variable for each in versions if isinstance(each.statement, For)])
    for version, number in numbers.items():
        colours, dashes = _colours(version), "dashed" if version.backward else "solid"
        outlines = "2" if version in results else "1"
        lines.append(
            f"t{number} {attributes(label=version.name, style='filled', peripheries=outlines, **colours)}"
        )
        reads = [numbers[each] for each in version.reads if each in numbers]
        if version.statement is None or (version.reads and not reads):
            continue
        edge = attributes(color=colours["color"], style=dashes, arrowsize="0.7")
        # The factors of a decomposition come out of one box.
        box = boxes.setdefault(id(version.statement), number)
        if box != number:
            lines += [
                f"t{read} -> s{box} {edge}" for read in reads if versions[read] not in versions[box].reads
            ]
            lines.append(f"s{box} -> t{number} {edge}")
            continue
        text = textwrap.fill(
            format_statement(version.statement, counters),
            _LINE_WIDTH,
            max_lines=_MOST_LINES,
            placeholder=" …",
        )
        lines.append(f"s{number} {attributes(label=text, shape='box', style=f'rounded,{dashes}', **colours)}")
        lines += [*[f"t{read} -> s{number} {edge}" for read in reads], f"s{number} -> t{number} {edge}"]
    return _picture("digraph", lines)


def network(versions: Sequence[Generation]) -> Picture:
    """One diagram for each product: factors are nodes, and indices are edges."""
    products = [
        (version, factors)
        for version in versions
        if isinstance(version.statement, Assignment) and version.statement.reduction == "sum"
        for factors in _products(version.statement.body)
    ]
    if not products:
        raise InputError('view="network" draws sums of products of tensors, and there is none here to draw')
    lines = [
        f"graph {attributes(layout='neato', start='regular', splines='true', pack='24', packmode='array_u')}",
        f"node {attributes(fontname=_FONT, fontsize='12')}",
        f"edge {attributes(fontname=_FONT, fontsize='11', len='1.5')}",
    ]
    numbers = count()
    for version, factors in products:
        lines += _diagram(version, factors, numbers, titled=len(products) > 1)
    return _picture("graph", lines)


def _products(body: Expression) -> Iterator[list[Expression]]:
    """The factors of each term that is a product of tensors, or a tensor."""
    if build.is_call(body, "add", "negative") or (isinstance(body, Reduce) and body.reduction == "sum"):
        for part in body.children:
            yield from _products(part)
        return
    factors, pending = [], [body]
    while pending:
        part = pending.pop()
        if build.is_call(part, "multiply", "mul_no_nan", "negative"):
            pending += reversed(part.arguments)
        elif part.free or isinstance(part, Load):
            factors.append(part)
    if len(factors) > 1 or any(isinstance(factor, Load) for factor in factors):
        yield factors


def _diagram(
    version: Generation, factors: Sequence[Expression], numbers: Iterator[int], titled: bool
) -> Iterator[str]:
    assert isinstance(version.statement, Assignment)
    colours = _colours(version)
    ends: dict[Index, list[str]] = {}
    for factor in factors:
        name = f"n{next(numbers)}"
        label, legs = _label_and_legs(factor)
        shape = "circle" if len(label) < 4 else "ellipse"
        yield f"{name} {attributes(label=label, style='filled', shape=shape, **colours)}"
        for index in legs:
            ends.setdefault(index, []).append(name)
    for index in [index for subscript in version.statement.subscripts for index in subscript.free]:
        name = f"n{next(numbers)}"
        label = f"{index.name} of {version.name}" if titled else index.name
        yield f"{name} {attributes(label=label, shape='plain')}"
        ends.setdefault(index, []).append(name)
    open_indices = {index for subscript in version.statement.subscripts for index in subscript.free}
    for index, names in ends.items():
        label = "" if index in open_indices else index.name
        if len(names) == 2:
            yield f"{names[0]} -- {names[1]} {attributes(label=label, color=colours['color'])}"
            continue
        # An index with one end, or with three or more, is a dot.
        dot = f"n{next(numbers)}"
        yield f"{dot} {attributes(shape='point', xlabel=label, width='0.08', color=colours['color'])}"
        yield from (f"{dot} -- {name} {attributes(color=colours['color'], len='0.9')}" for name in names)


def _label_and_legs(factor: Expression) -> tuple[str, Sequence[Index]]:
    load = factor.children[0] if build.is_call(factor, "conj") else factor
    if isinstance(load, Load) and all(isinstance(subscript, Index) for subscript in load.subscripts):
        legs = [index for subscript in load.subscripts for index in subscript.free]
        return load.tensor.name if load is factor else f"conj({load.tensor.name})", legs
    return format_expression(factor), factor.free


def _picture(kind: str, lines: Sequence[str]) -> Picture:
    return Picture("".join([f"{kind} {{\n", *[f"  {line}\n" for line in lines], "}\n"]))
