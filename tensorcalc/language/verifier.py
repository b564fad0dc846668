"""Checks what every pass may take for granted. The tests switch it on; otherwise it costs nothing."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Sequence

from tensorcalc.language import build
from tensorcalc.language.along import RUNNING
from tensorcalc.language.expressions import (
    BOOLEAN,
    INTEGER,
    Boundary,
    Call,
    Expression,
    Group,
    Index,
    Load,
    Reduce,
    Tensor,
    free_indices,
)
from tensorcalc.language.functions import FUNCTIONS, REDUCTIONS
from tensorcalc.language.positions import linear, whole
from tensorcalc.language.scans import result_types
from tensorcalc.language.sizes import at_sizes, current_sizes
from tensorcalc.language.statements import (
    Define,
    Factor,
    Lengthwise,
    Loop,
    Port,
    Routine,
    Scan,
    Scatter,
    Statement,
    factor_types,
    piece_shape,
)
from tensorcalc.language.traversal import walk

IS_ON = bool(os.environ.get("TENSORCALC_VERIFY"))


def verified(routine: Routine, stage: str, banned: Collection[str] = ()) -> Routine:
    """`routine`, which `stage` made. `banned` names the functions and reductions that must be gone by now."""
    if IS_ON:
        # What is asked about the sizes here must not become a guard of the plan.
        with at_sizes(current_sizes()):
            if problem := next(problems(routine, banned), None):
                raise AssertionError(f"after {stage}, {problem}")
    return routine


def problems(routine: Routine, banned: Collection[str] = ()) -> Iterator[str]:
    """What is wrong with a routine that is bound to arrays."""
    assigned = {tensor.name: tensor for tensor in routine.inputs}
    if len(assigned) < len(routine.inputs):
        yield "two inputs have one name"
    for statement in routine.statements:
        name = statement.target.name
        for tensor in statement.reads:
            if assigned.get(tensor.name) is not tensor:
                yield f"{name} reads {tensor.name}, which has not been assigned with that shape and dtype"
        if name in assigned:
            yield f"{name} is assigned twice"
        assigned[name] = statement.target
        yield from (f"in {name}, {problem}" for problem in _of_statement(statement, banned))
    for tensor in routine.outputs:
        if assigned.get(tensor.name) is not tensor:
            yield f"the output {tensor.name} has not been assigned with that shape and dtype"


def _of_statement(statement: Statement, banned: Collection[str]) -> Iterator[str]:
    if isinstance(statement, Loop):
        return _of_loop(statement, banned)
    if isinstance(statement, Scan):
        return _of_scan(statement, banned)
    return _of_factor(statement) if isinstance(statement, Factor) else _of_formula(statement, banned)


def _of_factor(statement: Factor) -> Iterator[str]:
    target = statement.target
    if isinstance(statement, Lengthwise):
        wanted = []
        for operand in statement.operands:
            shape, model = list(operand.shape), operand if statement.function in RUNNING else target
            shape[statement.axis] = model.shape[statement.axis]
            wanted.append((tuple(shape), INTEGER if statement.part else operand.dtype))
    else:
        wanted = [factor_types(statement.function, statement.operands)[statement.part]]
    if any(each != (target.shape, target.dtype) for each in wanted):
        yield f"the target is not of the type that {statement.function} gives"


def _of_formula(statement: Define | Scatter, banned: Collection[str]) -> Iterator[str]:
    target = statement.target
    place = Load(target, statement.subscripts)
    nodes = walk(place, statement.body)
    if any(node.dtype is None or (isinstance(node, Index) and node.extent is None) for node in nodes):
        yield "something has no type"
        return
    if len(set(statement.indices)) < len(statement.indices):
        yield "an index is listed twice"
    for index in free_indices([place, statement.body]):
        # A kernel binds this one itself, to the number of the task.
        if index not in statement.indices and index.name != "#part":
            yield f"the index {index.name} is not bound"
    if isinstance(statement, Define):
        if target.shape != tuple([index.extent for index in statement.indices]):
            yield "the indices do not cover the target"
        if statement.body.dtype != target.dtype:
            yield f"a {statement.body.dtype} is stored as a {target.dtype}"
    else:
        yield from _of_scatter(statement)
    is_empty = any(index.extent is build.ZERO for index in statement.indices)
    for node in nodes:
        if isinstance(node, Load):
            yield from _of_load(node, is_empty)
        elif isinstance(node, Call | Reduce):
            yield from _of_operation(node, banned)


def _of_loop(statement: Loop, banned: Collection[str]) -> Iterator[str]:
    loop, written = statement.iteration, statement.iteration.writes[statement.part].tensor
    if (statement.target.shape, statement.target.dtype) != (written.shape, written.dtype):
        yield "the target is not of the type that the loop gives"
    if statement.part:
        return
    if set(loop.bodies) != {loop.chunk, loop.length % loop.chunk or loop.chunk}:
        yield "the bodies do not cover the loop's length"
    for count, body in loop.bodies.items():
        start = Port(Tensor("start", (), INTEGER))
        ports = [*loop.reads, start, *loop.writes]
        wanted = [(piece_shape(port, count), port.tensor.dtype) for port in ports]
        if wanted != [(each.shape, each.dtype) for each in (*body.inputs, *body.outputs)]:
            yield "the body does not take and give the pieces of the loop's tensors"
        if loop.carried and wanted[-loop.carried :] != wanted[: len(loop.reads)][-loop.carried :]:
            yield "a carried value changes its type"
        yield from problems(body, banned)


def _of_scan(statement: Scan, banned: Collection[str]) -> Iterator[str]:
    recurrence, body = statement.recurrence, statement.recurrence.body

    def types(tensors: Sequence[Tensor]) -> list[object]:
        return [(each.shape, each.dtype) for each in tensors]

    if types([statement.target]) != [result_types(recurrence)[statement.part]]:
        yield "the target is not of the type that the recurrence gives"
    if types(statement.operands) != types(body.inputs[1:]):
        yield "the body does not take the operands"
    if types(body.outputs[: recurrence.carried]) != types(
        body.inputs[len(body.inputs) - recurrence.carried :]
    ):
        yield "a carried value changes its type"
    if ("verified", *banned) not in body.settled:
        yield from problems(body, banned)
        body.settled.add(("verified", *banned))


def _of_scatter(statement: Scatter) -> Iterator[str]:
    target, base, dtype = statement.target, statement.base, statement.body.dtype
    if base and (base.shape, base.dtype) != (target.shape, target.dtype):
        yield "the base is not of the target's type"
    # A sum may be gathered in a wider type than its terms have.
    if dtype != target.dtype and not (statement.combine == "sum" and dtype.kind == target.dtype.kind):
        yield f"a {dtype} is scattered into a {target.dtype}"
    if statement.combine != "set" and not REDUCTIONS[statement.combine].combine:
        yield f"{statement.combine} cannot combine the points of a scatter"


def _of_load(load: Load, is_empty: bool) -> Iterator[str]:
    tensor: Tensor = load.tensor
    if len(load.subscripts) != len(tensor.shape):
        yield f"{tensor.name} has the wrong number of subscripts"
    for subscript, length in zip(load.subscripts, tensor.shape, strict=False):
        if subscript.dtype != INTEGER:
            yield f"a subscript of {tensor.name} is a {subscript.dtype}"
        elif not (is_empty or isinstance(subscript, Boundary)) and (form := linear(subscript)).is_affine:
            lowest, highest = form.bounds()
            if all(index.length for index in subscript.free) and not 0 <= lowest <= highest < whole(length):
                yield f"a subscript leaves {tensor.name}"


def _of_operation(node: Call | Reduce, banned: Collection[str]) -> Iterator[str]:
    name = node.function if isinstance(node, Call) else node.reduction
    if name in banned:
        yield f"{name} is left"
    if any(isinstance(child, Boundary | Group) for child in node.children):
        yield f"{name} is applied to what only a subscript can be"
    if isinstance(node, Reduce):
        if len(set(node.indices)) < len(node.indices):
            yield f"{name} has an index twice"
        return
    row = FUNCTIONS[name]
    operands: tuple[Expression, ...] = node.arguments[1:] if name == "where" else node.arguments
    dtype = operands[0].dtype
    result = {"comparison": BOOLEAN, "magnitude": build.real_type(dtype)}.get(row.typing, dtype)
    if len(node.arguments) != (row.arity or max(2, len(node.arguments))):
        yield f"{name} has {len(node.arguments)} arguments"
    if any(each.dtype != dtype for each in operands) or (name != "cast" and node.dtype != result):
        yield f"the types of {name} do not agree"
    if name == "where" and node.arguments[0].dtype != BOOLEAN:
        yield "a condition is not boolean"
