"""Joins scatters of the same points into one target, as the gradient of `x[s[e]] - x[t[e]]` has them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from tensorcalc.language import build
from tensorcalc.language.expressions import Boundary, Expression, Group, Index, Reduce, Tensor
from tensorcalc.language.positions import linear
from tensorcalc.language.rewriting import fresh_index
from tensorcalc.language.statements import Scatter
from tensorcalc.planning.plan import Plan, Pointwise, Step, reads_of
from tensorcalc.targets.cpu.kernels.across_tile import SHORT
from tensorcalc.targets.cpu.support import can_compile, is_worth_compiling


def with_scatters_merged(plan: Plan, barred: Collection[Tensor]) -> Plan:
    """It comes after layout, so the checks of the index arrays still name them as they were written."""
    readers = Counter([*plan.outputs, *[tensor for step in plan.steps for tensor in reads_of(step)]])
    chains: dict[Tensor | None, list[Scatter]] = {}
    steps: dict[object, Step] = {}
    for number, step in enumerate(plan.steps):
        scatter = step.statements[0] if type(step) is Pointwise else None
        if not (isinstance(scatter, Scatter) and scatter.target not in barred and _is_plain(scatter)):
            steps[number] = step
            continue
        chain = [*chains.get(scatter.base, ()), scatter]
        if len(chain) > 1 and readers[chain[-2].target] == 1 and (merged := _merged(chain)):
            del steps[scatter.base]
            step = Pointwise((merged,))
        else:
            chain = [scatter]
        chains[scatter.target], steps[scatter.target] = chain, step
    return replace(plan, steps=tuple(steps.values()))


def _is_plain(scatter: Scatter) -> bool:
    has_edges = any([isinstance(each, Boundary | Group) for each in scatter.subscripts])
    has_sums = any([isinstance(node, Reduce) for node in scatter.nodes])
    return scatter.combine == "sum" and not (has_edges or has_sums) and is_worth_compiling(scatter)


def _merged(chain: Sequence[Scatter]) -> Scatter | None:
    """A short index more picks among them. A kernel unrolls it, and computes what they share only once."""
    first, last = chain[0], chain[-1]
    columns = list(zip(*[each.subscripts for each in chain], strict=True))
    picks = [each for column in columns if len(set(column)) > 1 for each in column]
    if len(chain) > SHORT or first.indices != last.indices or any([linear(n).is_checked for n in picks]):
        return None
    if any([load.tensor is last.base for load in last.loads]):
        return None
    which = fresh_index(Index("which", build.integer(len(chain))), last.indices)

    def chosen(options: Sequence[Expression]) -> Expression:
        result = options[-1]
        for number, option in enumerate(options[:-1] if len(set(options)) > 1 else ()):
            result = build.where(build.call("equal", which, number), option, result)
        return result

    body = chosen([each.body for each in chain])
    merged = Scatter(last.target, first.base, tuple(map(chosen, columns)), (*last.indices, which), body)
    return merged if picks and can_compile(merged) else None
