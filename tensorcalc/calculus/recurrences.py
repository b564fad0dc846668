"""The gradient of a recurrence: the same steps in reverse, each running the gradient of the body.

The reversed loop carries the cotangents of the carried values, and a running sum for each fixed operand. What
it needs of the forward steps, the forward loop stacks up as tapes. Both are recurrences like any other, so
derivatives of any order follow.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from tensorcalc.binding.promotion import sum_type
from tensorcalc.calculus.activity import active_inputs
from tensorcalc.calculus.checkpoints import nested, stretch_for
from tensorcalc.calculus.tapes import choose_tapes, depending_on, with_slices
from tensorcalc.errors import InputError
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import Constant, Load, Tensor
from tensorcalc.language.liveness import without_dead_statements
from tensorcalc.language.positions import whole
from tensorcalc.language.scans import breaks_off, result_types
from tensorcalc.language.shapes import axis_indices, size
from tensorcalc.language.simplify import simplify
from tensorcalc.language.statements import Define, Recurrence, Routine, Scan, Statement
from tensorcalc.language.tables import versions_of, with_early_reads
from tensorcalc.language.traversal import walk


@dataclass(frozen=True, slots=True)
class Seeds:
    """How a backward pass starts."""

    #: One for each output; None is zero.
    cotangents: Sequence[Tensor | None]
    #: For some inputs, a sum to add their gradients to.
    sums: Mapping[Tensor, Tensor]
    #: The cotangents whose zeros have to win over NaN and infinity.
    guarded: Collection[Tensor] = ()
    #: The tables of the recurrences round the routine, which change before the backward pass.
    tables: Collection[Tensor] = ()


class Swept(NamedTuple):
    statements: Sequence[Statement]
    #: The gradient to each tensor that any reaches, and those of the tensors whose gradients are guarded.
    sums: dict[Tensor, Tensor]
    guarded: Collection[Tensor]


Derive: TypeAlias = Callable[[Routine, Collection[Tensor], Seeds], Swept]


class Reversal(NamedTuple):
    #: What takes the place of the recurrence.
    forward: Sequence[Statement]
    #: For some operands: the gradient, and whether it is guarded.
    gradients: Sequence[tuple[Tensor, Tensor, bool]]


def reverse(
    results: Sequence[Scan],
    outer: Swept,
    active: Collection[Tensor],
    tables: Collection[Tensor],
    block: Block,
    derive: Derive,
) -> Reversal:
    """Write the reversed loop into `block`. It takes over the fixed operands' sums, and removes them."""
    recurrence, operands = results[0].call
    stepping, count = recurrence.stepping, recurrence.carried
    targets = {each.part: each.target for each in results}
    arriving = {part: outer.sums[target] for part, target in targets.items() if target in outer.sums}
    places = frozenset([place for place, operand in enumerate(operands) if operand in active])
    is_guarded = {part for part, target in targets.items() if target in outer.guarded}
    step = _derived_step(
        recurrence,
        active_inputs(recurrence, places),
        arriving,
        is_guarded,
        [each in tables for each in operands],
        derive,
    )
    taping = Recurrence(stepping, step.forward, count)
    if plan := _checkpoints(recurrence, taping):
        nest = block.within()
        nested(results, *plan, nest)
        inner = reverse(
            [each for each in nest.statements if isinstance(each, Scan)], outer, active, tables, block, derive
        )
        return inner._replace(
            forward=[*[each for each in nest.statements if not isinstance(each, Scan)], *inner.forward]
        )
    for part, (shape, dtype) in enumerate(result_types(taping)):
        if part not in targets:
            targets[part] = block.tensor(
                step.forward.outputs[part].name + "_at" * (part >= count), shape, dtype
            )
    forward = [Scan(targets[part], part, taping, operands) for part in range(len(targets))]
    given = dict(zip(recurrence.body.inputs[1:], operands, strict=True))
    given |= {stack: targets[part] for stack, part in step.tapes.items()}
    given |= {own: arriving[part] for part, own in step.cotangents.items() if part in arriving}
    for own, tensor in step.sums.items():
        if given[tensor] in outer.sums:
            given[own] = outer.sums.pop(given[tensor])
    if step.limit:
        given[step.limit] = targets[0] if breaks_off(recurrence) else operands[-count]
    backward = Recurrence(
        replace(stepping, is_reversed=not stepping.is_reversed), step.backward, len(step.backward.outputs)
    )
    inputs = tuple(
        [
            given.get(each) or block.full(each.name, each.shape, 0, each.dtype)
            for each in step.backward.inputs[1:]
        ]
    )
    gradients = []
    for part, (tensor, is_marked) in enumerate(step.gradients, bool(step.limit)):
        operand = given[tensor]
        gradients.append(
            (operand, block.tensor(f"d{operand.name}", operand.shape, sum_type(operand)), is_marked)
        )
        block.statements.append(Scan(gradients[-1][1], part, backward, inputs))
    return Reversal(forward, gradients)


def _checkpoints(recurrence: Recurrence[Routine], taping: Recurrence[Routine]) -> tuple[int, int] | None:
    """If the tapes are too long: the steps from one checkpoint to the next, and the bytes of one."""
    stepping, count, outputs = taping.stepping, taping.carried, taping.body.outputs
    if stepping.most_saved is None or stepping.recomputes or len(recurrence.body.outputs) > count:
        return None
    assert isinstance(stepping.length, Constant)
    tape = _bytes(outputs[count:])
    if whole(stepping.length) * tape <= stepping.most_saved:
        return None
    # Only the carried values that the tapes are made from have to be kept.
    stacks = [Tensor(f"#{part}", *kind) for part, kind in enumerate(result_types(taping))]
    scans = [Scan(stack, part, taping, taping.body.inputs[1:]) for part, stack in enumerate(stacks)]
    live = without_dead_statements(Routine((), tuple(scans), tuple(stacks[count:]))).statements[0]
    carried = taping.body.inputs[len(taping.body.inputs) - count :]
    state = int(_bytes([each for each in carried if each in live.reads]))
    stretch = stretch_for(int(whole(stepping.length)), state, int(tape), int(stepping.most_saved))
    return (stretch, state) if stretch else None


def _bytes(tensors: Sequence[Tensor]) -> int:
    return sum([size(each) * each.dtype.itemsize for each in tensors])


class _Step(NamedTuple):
    """A body, and its gradient as the body of the reversed loop."""

    forward: Routine
    backward: Routine
    #: Inputs of `backward`: the tapes, with their numbers among the results; the results' cotangents, by
    #: those numbers; the running sums, with the input that each is for; and the number of steps.
    tapes: Mapping[Tensor, int]
    cotangents: Mapping[int, Tensor]
    sums: Mapping[Tensor, Tensor]
    limit: Tensor | None
    #: For each gradient that it carries: the input of `forward` that it is for, and whether it is guarded.
    gradients: Sequence[tuple[Tensor, bool]]


def _derived_step(
    recurrence: Recurrence[Routine],
    active: Collection[Tensor],
    arriving: Collection[int],
    guarded: Collection[int],
    are_tables: Sequence[bool],
    derive: Derive,
) -> _Step:
    stepping, count, body = recurrence.stepping, recurrence.carried, recurrence.body
    step, first = body.inputs[0], len(body.inputs) - count
    fixed, carried = body.inputs[1:first], body.inputs[first:]
    body = with_early_reads(body, carried)
    lines = versions_of(carried, body.statements)
    own_tables = [
        each
        for each, after in zip(carried, body.outputs, strict=False)
        if after is not each and lines.get(after) is each
    ]
    outer_tables = [each for each, is_table in zip(fixed, are_tables, strict=False) if is_table]
    tables = () if stepping.recomputes else versions_of([*own_tables, *outer_tables], body.statements)

    block, types = Block.beside(body), result_types(recurrence)
    parts = [
        part for part in range(len(types)) if (carried[part] in active if part < count else part in arriving)
    ]
    names = [each.name for each in (*carried, *body.outputs[count:])]
    cotangents = {
        part: block.tensor(f"d{names[part]}", types[part][0], sum_type(body.outputs[part])) for part in parts
    }
    seeds = [cotangents.get(part) for part in range(len(types))]
    for part in [part for part in parts if part >= count]:
        entry = axis_indices(body.outputs[part].shape)
        seeds[part] = block.define(f"d{names[part]}", entry, Load(cotangents[part], (Load(step), *entry)))
    sums = {
        each: block.tensor(f"d{each.name}", each.shape, sum_type(each)) for each in fixed if each in active
    }
    extended = Routine(
        (*body.inputs, *cotangents.values(), *sums.values()),
        (*block.statements, *body.statements),
        body.outputs,
    )

    # A cotangent of zeros stands in for none at all, so its zeros must not meet an infinity as NaN.
    chain = [part for part in parts if part < count]
    marked = {part for part in parts if part in guarded or part not in arriving}
    while True:
        swept = derive(extended, active, Seeds(seeds, sums, [seeds[part] for part in marked], tables))  # type: ignore[misc]
        if marked.issuperset(
            [part for part in chain if carried[part] in swept.guarded or carried[part] not in swept.sums]
        ):
            break
        marked.update(chain)
    block = Block.beside(extended.with_statements(swept.statements))
    sums = {each: own for each, own in sums.items() if swept.sums[each] is not own}
    wrt = [*[carried[part] for part in chain], *sums]
    gradients = [
        swept.sums.get(each) or block.full(f"d{each.name}", each.shape, 0, sum_type(each)) for each in wrt
    ]
    joint = simplify(
        Routine(extended.inputs, (*swept.statements, *block.statements), (*body.outputs, *gradients))
    )

    seeded = depending_on(extended.inputs[len(body.inputs) :], joint.statements)
    sliced = () if stepping.recomputes else versions_of([*carried, *outer_tables], joint.statements)
    joint, slices = with_slices(joint, sliced, seeded)
    outputs, gradients = list(joint.outputs[: len(types)]), list(joint.outputs[len(types) :])
    ahead = [each for each in joint.statements if each.target not in seeded]
    behind = [each for each in joint.statements if each.target in seeded]
    saved = choose_tapes(
        ahead,
        behind,
        gradients,
        step=step,
        fleeting=[*carried, *slices],
        stacked=outputs[count:],
        recomputes=stepping.recomputes,
    )
    if any([Load(step) in walk(*each.shape) for each in saved]):
        cause = "derive cannot write a loop whose gradient needs a value whose shape depends on the step"
        raise InputError(cause, stepping.origin.location, "Use contract_grad, which knows the shapes.")
    outputs += [each for each in saved if each not in outputs[count:]]
    forward = without_dead_statements(Routine(body.inputs, tuple(ahead), tuple(outputs)))

    block, tapes = Block.beside(joint), {}
    for each in saved:
        tape = block.tensor(f"{each.name}_at", (stepping.length, *each.shape), each.dtype)
        entry = axis_indices(each.shape)
        tapes[tape] = outputs.index(each, count)
        block.statements.append(Define(each, entry, Load(tape, (Load(step), *entry))))
    limit = [block.tensor("steps", (), step.dtype)] if stepping.is_limited else []
    stacks = [cotangents[part] for part in parts if part >= count]
    backward = Routine(
        (step, *fixed, *tapes, *stacks, *limit, *[cotangents[part] for part in chain], *sums.values()),
        (*block.statements, *[each for each in joint.statements if each.target not in saved]),
        (*limit, *gradients),
    )
    marks = [*[part in marked for part in chain], *[each in swept.guarded for each in sums]]
    running = {own: each for each, own in sums.items()}
    return _Step(
        forward,
        without_dead_statements(backward),
        tapes,
        cotangents,
        running,
        next(iter(limit), None),
        list(zip(wrt, marks, strict=True)),
    )
