"""The work and the memory of a plan."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorcalc.language.expressions import Call, DType, Expression, Load, Reduce, Tensor
from tensorcalc.language.functions import FUNCTIONS
from tensorcalc.language.matrix_functions import MATRIX_FUNCTIONS
from tensorcalc.language.positions import whole
from tensorcalc.language.scans import breaks_off
from tensorcalc.language.shapes import size, volume
from tensorcalc.language.statements import (
    Define,
    Iteration,
    Lengthwise,
    Port,
    Routine,
    Scan,
    Scatter,
    Statement,
)
from tensorcalc.language.traversal import walk
from tensorcalc.planning import rates
from tensorcalc.planning.machine import cores
from tensorcalc.planning.patterns import as_pair, copies_its_terms, is_strided
from tensorcalc.planning.plan import (
    Compiled,
    Factorisation,
    InPlace,
    MatrixProduct,
    OthersProduct,
    OwnProduct,
    Plan,
    Pointwise,
    Step,
    Stepped,
    View,
    reads_of,
    statements_of,
    takeovers_of,
    writes_of,
)
from tensorcalc.planning.products import most_room
from tensorcalc.planning.windows import is_moving_window

#: Below this many points, whole-array operations take far less time than compiling could save.
LEAST_COMPILED_POINTS = 2**14
#: A point with more work than so many additions counts for more, up to so many points.
_PLAIN_WORK, _MOST_WEIGHT = 2, 32
#: The general copy is nearly as fast as a kernel while its entries stay in the cache.
LEAST_COMPILED_COPY = 2**18
#: A single-precision sum of more terms than this is accumulated in double precision.
SHORT_SUM = 32


def is_copy(statement: Statement) -> bool:
    return isinstance(statement, Define) and isinstance(statement.body, Load)


def points(statement: Statement) -> int:
    """How often the statement's innermost work is done."""
    reductions = [node for node in statement.nodes if isinstance(node, Reduce)]
    return max([volume(statement.indices), *[volume((*node.free, *node.indices)) for node in reductions]])


def is_large(statement: Statement) -> bool:
    if is_copy(statement) and is_strided(statement.body):
        return points(statement) >= LEAST_COMPILED_COPY
    work = sum([FUNCTIONS[node.function].cost for node in statement.nodes if isinstance(node, Call)])
    work += sum([isinstance(node, Reduce) for node in statement.nodes])
    return points(statement) * min(_MOST_WEIGHT, max(1, work // _PLAIN_WORK)) >= LEAST_COMPILED_POINTS


def steps_of(step: Stepped) -> int:
    return whole(step.recurrence.stepping.length)


def flops(step: Step) -> int:
    """Multiply-adds of a product, or points of a loop. Copies and checks have none.

    Of a recurrence that may break off, only the first step is certain.
    """
    if isinstance(step, Compiled):
        return sum(map(flops, step.plan.steps))
    if isinstance(step, Stepped):
        body = step.recurrence.body
        return (1 if breaks_off(step.recurrence) else steps_of(step)) * sum(map(flops, body.steps))
    if isinstance(step, Iteration):
        counts = {step.chunk: step.length // step.chunk, step.length % step.chunk: 1}
        return sum(counts[count] * flops(each) for count, body in step.bodies.items() for each in body.steps)
    if isinstance(step, Factorisation):
        function, operands = step.statements[0].function, step.statements[0].operands
        if isinstance(step.statements[0], Lengthwise):
            return sum(map(size, operands))
        side, row = min(operands[0].lengths[-2:]), MATRIX_FUNCTIONS[function]
        # With the factors at hand, their third is done.
        thirds = row.thirds - (len(operands) > row.arity)
        return side * (thirds * size(operands[0]) + 3 * sum(map(size, operands[1 : row.arity]))) // 3
    if isinstance(step, OthersProduct):
        return 3 * size(step.statement.target)
    return sum(points(statement) for statement in statements_of(step) if not is_copy(statement))


def cycles(step: Step) -> int:
    """Roughly how long the step takes one core."""
    if isinstance(step, Compiled):
        return sum(map(cycles, step.plan.steps))
    if isinstance(step, Stepped):
        return steps_of(step) * sum([rates.PER_STEP + cycles(each) for each in step.recurrence.body.steps])
    if isinstance(step, Iteration):
        return step.count * sum(map(cycles, step.bodies[step.chunk].steps))
    if isinstance(step, Pointwise):
        calls = [node for each in step.statements for node in each.nodes if isinstance(node, Call)]
        return points(step.statements[0]) * (1 + sum([FUNCTIONS[node.function].cost for node in calls]) // 4)
    return flops(step) // rates.MULTIPLY_ADDS_PER_CYCLE


def naive_flops(routine: Routine) -> int:
    """The points of one nest of loops for each statement as it was written."""

    def nested(node: Expression) -> int:
        depths: dict[Expression, int] = {}
        for each in walk(node):
            inner = max([depths[child] for child in each.children], default=1)
            depths[each] = inner * (volume(each.indices) if isinstance(each, Reduce) else 1)
        return depths[node]

    recurrences = {each.recurrence: None for each in routine.statements if isinstance(each, Scan)}
    looped = sum([whole(each.stepping.length) * naive_flops(each.body) for each in recurrences])
    return looped + sum(
        volume(each.indices) * nested(each.body) for each in routine.statements if not isinstance(each, Scan)
    )


def bytes_of(tensor: Tensor) -> int:
    return size(tensor) * tensor.dtype.itemsize


def peak_bytes(plan: Plan) -> int:
    """The most memory that a run holds at once, beyond its inputs."""
    last_read = {tensor: number for number, step in enumerate(plan.steps) for tensor in reads_of(step)}
    taken = {base for step in plan.steps for base in takeovers_of(step).values()}
    views = {each for step in plan.steps if isinstance(step, View) for each in writes_of(step)}
    kept = {*set(plan.inputs).difference(taken), *plan.outputs, *views}
    early = set() if plan.is_tight else set(plan.outputs)
    held = peak = sum(map(bytes_of, early))
    for step in reversed(plan.steps):
        # An output that takes over a tensor's memory was allocated as that tensor.
        for target, base in takeovers_of(step).items():
            if target in early:
                early ^= {target, base}
    for number, step in enumerate(plan.steps):
        held += sum([bytes_of(each) for each in writes_of(step) if each not in early and each not in views])
        peak = max(peak, held + _scratch_bytes(step))
        held -= sum(
            bytes_of(each) for each in reads_of(step) if last_read[each] == number and each not in kept
        )
    return peak


def accumulator_type(dtype: DType) -> DType:
    return np.result_type(dtype, np.float64) if dtype.kind in "fc" else dtype


def total_type(step: Iteration[Any], port: Port) -> DType:
    """The type in which the slices' results are joined. Many are added up in double precision."""
    is_long_sum = port.combine == "sum" and step.count > SHORT_SUM * max(1, step.tasks)
    return accumulator_type(port.tensor.dtype) if is_long_sum else port.tensor.dtype


def accumulator_bytes(step: Iteration[Any]) -> int:
    wide = [(port.tensor, total_type(step, port)) for port in step.writes if port.combine]
    tasks = max(1, step.tasks)
    return tasks * sum(
        [size(tensor) * dtype.itemsize for tensor, dtype in wide if dtype != tensor.dtype or tasks > 1]
    )


def _scratch_bytes(step: Step) -> int:
    taken = sum(map(bytes_of, takeovers_of(step).values()))
    if isinstance(step, Compiled):
        # It holds all of its tensors at once.
        return _all_bytes(step.plan) - sum(map(bytes_of, step.plan.outputs))
    if isinstance(step, Stepped):
        return peak_bytes(step.recurrence.body) - taken
    if isinstance(step, InPlace) and not step.is_compiled:
        (statement,) = step.statements
        return _temporary_bytes(statement, in_place=True) - taken
    if isinstance(step, Iteration):
        threads = min(cores(), max(1, step.tasks))
        return threads * max(map(peak_bytes, step.bodies.values())) + accumulator_bytes(step)
    if isinstance(step, Pointwise):
        return -taken if step.is_compiled or isinstance(step, View) else _temporary_bytes(step.statements[0])
    if isinstance(step, Factorisation):
        function, operands = step.statements[0].function, step.statements[0].operands
        if isinstance(first := step.statements[0], Lengthwise):
            # A sort has keys, positions and values; a running reduction has a total for each row.
            rows = size(operands[0]) // max(1, operands[0].lengths[first.axis])
            return 32 * size(operands[0]) if function == "sort" else 16 * rows
        # NumPy factorises in double precision.
        wide = np.result_type(operands[0].dtype, np.float64)
        row = MATRIX_FUNCTIONS[function]
        return row.workspace * sum(map(size, operands[: row.arity])) * wide.itemsize
    if isinstance(step, OwnProduct):
        return most_room(step.parts.is_shared)
    if isinstance(step, OthersProduct):
        return 3 * bytes_of(step.statement.target) + _temporary_bytes(
            Define(step.statement.target, (), step.product.factor)
        )
    if isinstance(step, MatrixProduct):
        pair, target = step.pair, step.statement.target
        half = volume(pair.rows) * max(volume(pair.inner), volume(pair.columns)) * target.dtype.itemsize // 2
        pieces = volume(pair.inner) // pair.piece if target.dtype.char in "fF" else 0
        return half * bool(step.mirror) + (pieces + 6) * bytes_of(target) * (pieces > 1)
    return 0


def _all_bytes(plan: Plan) -> int:
    made = [each for step in plan.steps for each in writes_of(step) if each not in takeovers_of(step)]
    bodies = [step.recurrence.body for step in plan.steps if isinstance(step, Stepped)]
    return sum(map(bytes_of, made)) + sum(map(_all_bytes, bodies))


def _temporary_bytes(statement: Statement, in_place: bool = False) -> int:
    """What whole-array operations hold besides the target."""
    if (is_copy(statement) and is_strided(statement.body)) or is_moving_window(statement):
        return 0
    pair = as_pair(statement.body)
    nodes = [node for node in statement.nodes if node.children and not is_strided(node)]
    nodes = [node for node in nodes if not (pair and not pair.guarded and node is statement.body.children[0])]
    last_parent = {child: node for node in nodes for child in node.children}
    sizes: dict[Expression, int] = {}
    peak = 0
    for node in nodes:
        sizes[node] = own = volume(node.free) * node.dtype.itemsize
        row = FUNCTIONS[node.function] if isinstance(node, Call) else None
        if isinstance(node, Reduce) and copies_its_terms(node):
            own = 2 * (own + volume(node.body.free) * node.dtype.itemsize)
        elif isinstance(node, Load):
            own = 3 * volume(node.free) * max(8, node.dtype.itemsize)
        else:
            own *= 3 * bool(row and row.formula and row.cost > 2)
        peak = max(peak, sum(sizes.values()) + own)
        for child in node.children:
            if last_parent[child] is node:
                sizes.pop(child, None)
    if isinstance(statement, Scatter):
        # Each point has a position, and sums are taken in double precision.
        wide = np.result_type(statement.target.dtype, np.float64).itemsize
        totals = 0 if in_place else size(statement.target) * wide
        return peak + volume(statement.indices) * (24 + wide) + totals
    return max(0, peak - bytes_of(statement.target))
