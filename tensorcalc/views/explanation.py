"""A plan, for people to read."""

from __future__ import annotations

import html
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from tensorcalc.binding.bind import Bound
from tensorcalc.language.expressions import Load
from tensorcalc.language.functions import REDUCTIONS
from tensorcalc.language.sizes import present
from tensorcalc.language.statements import (
    Define,
    Factor,
    Iteration,
    Lengthwise,
    Scan,
    Scatter,
    Statement,
    all_statements,
)
from tensorcalc.notation import format_expression
from tensorcalc.planning import costs
from tensorcalc.planning.checks import Check
from tensorcalc.planning.paths import Path
from tensorcalc.planning.plan import (
    Compiled,
    Factorisation,
    MatrixProduct,
    OthersProduct,
    OwnProduct,
    Plan,
    Pointwise,
    Step,
    Stepped,
    View,
    axes_in_memory,
    statements_of,
    writes_of,
)

_HEADINGS = ("runs as", "flops", "size", "step")


@dataclass(frozen=True, slots=True)
class Row:
    route: str
    flops: int
    bytes: int
    text: str

    def cells(self) -> tuple[str, ...]:
        return (
            self.route,
            _count(self.flops) if self.flops else "",
            _bytes(self.bytes) if self.bytes else "",
            self.text,
        )


@dataclass(frozen=True, repr=False)
class Explanation:
    """What `explain` returns. Print it, or read `flops`, `peak_bytes` and `path`."""

    #: Multiply-adds of matrix products, plus points of loops.
    flops: int
    #: The most memory held at once, results included, beyond the inputs.
    peak_bytes: int
    _naive_flops: int
    _paths: tuple[Path, ...]
    _ranges: tuple[str, ...]
    _rows: tuple[Row, ...]
    #: Whether some range varies, and is counted as if it always had its greatest length.
    _is_upper_bound: bool

    @property
    def path(self) -> list[tuple[int, ...]] | None:
        """The order of the program's one product, to pass as `optimize`. None unless there is just one."""
        return list(self._paths[0]) if len(self._paths) == 1 else None

    def _totals(self) -> str:
        naive = f"{_count(self._naive_flops)} for the value in naive loops"
        totals = f"total: {_count(self.flops)} flops ({naive}), peak memory {_bytes(self.peak_bytes)}"
        return totals + ". Ranges and loops whose lengths vary count at their longest." * self._is_upper_bound

    def __str__(self) -> str:
        table = [_HEADINGS, *[row.cells() for row in self._rows]]
        route, flops, sizes = (max(len(cells[column]) for cells in table) for column in range(3))
        lines = [f"{a:<{route}}  {b:>{flops}}  {c:>{sizes}}  {text}" for a, b, c, text in table]
        return "\n".join([*self._ranges, "", *lines, "", self._totals()]).strip()

    __repr__ = __str__

    def _repr_html_(self) -> str:
        def line(tag: str, cells: Sequence[str]) -> str:
            sides = ("left", "right", "right", "left")
            parts = [
                f'<{tag} style="text-align:{side}">{cell}</{tag}>'
                for side, cell in zip(sides, cells, strict=True)
            ]
            return f"<tr>{''.join(parts)}</tr>"

        def code(text: str) -> str:
            # Inside <code>, a notebook does not take `$` for the start of mathematics.
            return f"<code>{html.escape(text)}</code>"

        rows = [line("td", [*map(html.escape, row.cells()[:3]), code(row.text)]) for row in self._rows]
        table = f"<table><thead>{line('th', _HEADINGS)}</thead><tbody>{''.join(rows)}</tbody></table>"
        return f"<p>{'<br>'.join(map(code, self._ranges))}</p>{table}<p>{html.escape(self._totals())}</p>"


def explain_plan(bound: Bound, paths: Sequence[Path], plan: Plan) -> Explanation:
    rows = _rows_of(plan)
    ranges = tuple(
        ", ".join(names) + ": " + ", ".join(f"{name} in {span}" for name, span in spans.items())
        for names, spans in bound.ranges
        if spans
    )
    flops, naive = sum(row.flops for row in rows), costs.naive_flops(bound.routine)
    rows = [replace(row, flops=present(row.flops), bytes=present(row.bytes)) for row in rows]
    return Explanation(
        present(flops),
        present(costs.peak_bytes(plan)),
        present(naive),
        tuple(paths),
        (*ranges, *bound.notes),
        tuple(rows),
        _has_varying_lengths(bound),
    )


def _has_varying_lengths(bound: Bound) -> bool:
    ends = [end for _, spans in bound.ranges for span in spans.values() for end in (span.start, span.stop)]
    loops = [each.recurrence for each in all_statements(bound.routine.statements) if isinstance(each, Scan)]
    return any([end.free for end in ends]) or any([each.stepping.is_limited for each in loops])


def _rows_of(plan: Plan) -> list[Row]:
    """A check has one row, which stands for the steps that find its extremes too."""
    extremes = {tensor for step in plan.steps if isinstance(step, Check) for tensor in step.extremes}
    return [row for step in plan.steps if extremes.isdisjoint(writes_of(step)) for row in _rows(step, plan)]


def _rows(step: Step, plan: Plan) -> Iterator[Row]:
    if isinstance(step, Iteration):
        yield from _repeated_rows(step)
    if isinstance(step, Compiled):
        for number, row in enumerate(_rows_of(step.plan)):
            plain = "same code" if number else "loop, compiled"
            yield replace(row, route="steps, compiled" if row.route == "steps" else plain)
    if isinstance(step, Stepped):
        yield from _stepped_rows(step)
    if isinstance(step, Check):
        bounds = "64 bits" if step.scale else f"axis {step.axis} of {step.tensor}"
        yield Row("check", 0, 0, f"{format_expression(step.position)} stays within {bounds}")
    for number, statement in enumerate(statements_of(step)):
        shared = "same call" if isinstance(step, Factorisation) else "same loop"
        route = shared if number else _route(step, statement)
        text = _written(statement) + _layout_comment(statement, plan)
        yield Row(route, 0 if number else costs.flops(step), costs.bytes_of(statement.target), text)


def _repeated_rows(step: Iteration[Plan]) -> Iterator[Row]:
    """The rows of a body show the sizes of one slice, and the work of them all."""
    body = step.bodies[step.chunk]
    rows = _rows_of(body)
    names = ", ".join([port.tensor.name for port in step.writes])
    kind = "tiles" if step.tasks else "slices"
    text = f"{names}, from {step.count:,} {kind} of {step.chunk:,}:"
    yield Row(kind, 0, sum([costs.bytes_of(port.tensor) for port in step.writes]), text)
    yield from (
        replace(row, flops=row.flops * step.length // step.chunk, text=f"  {row.text}") for row in rows
    )


def _stepped_rows(step: Stepped) -> Iterator[Row]:
    """The rows of a body show the sizes of one step, and the work of them all."""
    stepping, body, count = step.recurrence.stepping, step.recurrence.body, step.recurrence.carried
    length = costs.steps_of(step)
    names = [
        ", ".join([each.name for each in part])
        for part in (body.inputs[len(body.inputs) - count :], body.outputs[count:])
    ]
    steps = f"reversed(range({length}))" if stepping.is_reversed else f"range({length})"
    text = f"for {body.inputs[0].name} in {steps}"
    notes = [f"{verb} {listed}" for verb, listed in zip(("carries", "saves"), names, strict=True) if listed]
    notes += ["may stop early"] * stepping.is_limited + ["a stretch of steps at a time"] * stepping.recomputes
    yield Row("steps", 0, sum(map(costs.bytes_of, step.results)), f"{text}:   # {'; '.join(notes)}")
    yield from (replace(row, flops=row.flops * length, text=f"  {row.text}") for row in _rows_of(body))


def _route(step: Step, statement: Statement) -> str:
    if isinstance(step, MatrixProduct):
        is_looped = not set(step.pair.batch) <= set(step.pair.left.free) & set(step.pair.right.free)
        kinds = {"symmetric": step.is_symmetric, "mirrored": step.mirror, "looped": is_looped}
        return ", ".join(["matmul", *[kind for kind, holds in kinds.items() if holds][:1]])
    if isinstance(step, OwnProduct):
        return "matmul, compiled"
    if isinstance(step, Factorisation):
        return "by rows" if isinstance(statement, Lengthwise) else "LAPACK"
    if isinstance(step, View):
        return "view"
    if isinstance(step, OthersProduct):
        return "loop, prefix and suffix"
    kind = "copy" if costs.is_copy(statement) else "loop"
    return f"{kind}, compiled" if isinstance(step, Pointwise) and step.is_compiled else kind


def _written(statement: Statement) -> str:
    if isinstance(statement, Factor):
        call = f"{statement.function}({', '.join([operand.name for operand in statement.operands])})"
        return f"{statement.target.name} := result {statement.part} of {call}"
    target = format_expression(Load(statement.target, statement.subscripts))
    body = format_expression(statement.body)
    if isinstance(statement, Define):
        return f"{target} := {body}"
    assert isinstance(statement, Scatter)
    operator = {"sum": "+=", "set": "=", "prod": "*="}.get(statement.combine, "^=")
    prefix = "" if statement.combine in ("sum", "set") else f"({REDUCTIONS[statement.combine].prefix}) "
    start = statement.base.name if statement.base else "zeros"
    return f"{statement.target.name} := {start}; {prefix}{target} {operator} {body}"


def _layout_comment(statement: Statement, plan: Plan) -> str:
    axes = axes_in_memory(statement.target, plan.strides[statement.target])
    if list(axes) == sorted(axes) or not statement.subscripts:
        return ""
    return f"   # stored as [{','.join(format_expression(statement.subscripts[axis]) for axis in axes)}]"


def _count(number: int) -> str:
    if number < 10**6:
        return f"{number:,}"
    # Decimal, since the naive cost of a large network is beyond the range of a float.
    return f"{Decimal(number):.2e}".replace("e+", "e")


def _bytes(number: int) -> str:
    for unit, scale in (("B", 1), ("kB", 10**3), ("MB", 10**6), ("GB", 10**9), ("TB", 10**12)):
        if number < 999.5 * scale:
            return f"{number / scale:.3g} {unit}"
    return f"{_count(number)} B"
