"""Nests a recurrence whose tape would be too long, so that only the start of each stretch of steps is saved.

The reversed loop then takes the stretches from the last to the first, and runs each forward again for its
tape.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import INTEGER, Expression, Load
from tensorcalc.language.positions import STEP, whole
from tensorcalc.language.scans import Carry, Open, breaks_off, close, opened, with_recurrences
from tensorcalc.language.statements import Define, Recurrence, Routine, Scan, scans_by_call

#: A loop that may break off has room for the tape of all its steps only if that is as modest as this.
_MOST_UNUSED = 2**26
#: Checkpoints cost a second forward pass, so they have to bring the memory down to this share at least.
_LEAST_GAIN = 0.8
_WORKING_COPIES = 2


def with_tape_limit(routine: Routine, most: int) -> Routine:
    """The routine, whose recurrences may save this many bytes between them."""
    share = most // max(1, len(scans_by_call(routine.statements)))

    def limited(old: Recurrence[Routine]) -> Recurrence[Routine]:
        own = min(share, _MOST_UNUSED) if breaks_off(old) else share
        return Recurrence(
            replace(old.stepping, most_saved=own), with_tape_limit(old.body, own // 2), old.carried
        )

    return with_recurrences(routine, limited)


def stretch_for(steps: int, state: int, tape: int, most: int) -> int | None:
    """The steps in a stretch, or None if it gains nothing. `state` and `tape` are the bytes of one step."""
    # With `depth` levels the memory is least if each level holds the same amount.
    ratio = steps * tape / max(1, state)
    memories = {depth: depth * state * ratio ** (1 / depth) for depth in range(2, 13)}
    # Beside what it saves, each level works on a few copies of the carried values.
    needs = {depth: memory + _WORKING_COPIES * depth * state for depth, memory in memories.items()}
    depth = next((each for each, need in needs.items() if need <= most), min(needs, key=needs.__getitem__))
    stretch = max(2, round(steps / ratio ** (1 / depth)))
    # Equal stretches need no limit of their own.
    stretch = min(range(stretch, stretch + min(stretch // 8, 1000) + 1), key=lambda each: steps % each != 0)
    return stretch if 1 < stretch < steps and memories[depth] < _LEAST_GAIN * steps * tape else None


def nested(results: Sequence[Scan], stretch: int, state: int, block: Block) -> None:
    """Write the recurrence into `block` as one over stretches, round one over the steps of a stretch."""
    loop, outer = opened(results, block), block.within()
    stepping, length = loop.stepping, int(whole(loop.stepping.length))
    number, step = (Load(block.tensor(STEP + name, (), INTEGER)) for name in ("stretch", "step"))
    start, count = build.multiply(stretch, number), -(-length // stretch)
    carries = [outer.tensor(each.before.name, each.before.shape, each.before.dtype) for each in loop.carries]
    inner_carries = [
        Carry(own, each.before, each.after) for own, each in zip(carries, loop.carries, strict=True)
    ]
    inner = outer.within()
    inner.statements += [Define(loop.step, (), build.add(start, step)), *loop.statements]

    def here(limit: Expression) -> Expression:
        return build.call("min", build.subtract(limit, start), stretch)

    def stretches(limit: Expression) -> Expression:
        return build.call("floor_divide", build.add(limit, stretch - 1), stretch)

    is_limited = stepping.is_limited or length % stretch != 0
    changes = stepping.is_limited and loop.carries[0].after is not loop.carries[0].before
    if is_limited:
        first = outer.define(
            "steps", (), here(Load(carries[0]) if stepping.is_limited else build.integer(length))
        )
        own = inner.tensor("steps", (), INTEGER)
        following = inner.define("steps", (), here(Load(loop.carries[0].after))) if changes else own
        inner_carries.insert(0, Carry(first, own, following))
    origin, spare = stepping.origin._replace(first=None), max(0, (stepping.most_saved or 0) - count * state)
    steps = replace(
        stepping, length=build.integer(stretch), origin=origin, is_limited=is_limited, most_saved=spare
    )
    afters = close(Open(steps, step.tensor, inner_carries, inner.statements), outer)[is_limited:]
    outer_carries = [
        Carry(each.initial, own, after, each.result)
        for each, own, after in zip(loop.carries, carries, afters, strict=True)
    ]
    if stepping.is_limited:
        own = outer.tensor("stretches", (), INTEGER)
        first = block.define("stretches", (), stretches(Load(loop.carries[0].initial)))
        following = outer.define("stretches", (), stretches(Load(afters[0]))) if changes else own
        outer_carries.insert(0, Carry(first, own, following))
    whole_loop = replace(stepping, length=build.integer(count), origin=origin, recomputes=True)
    close(Open(whole_loop, number.tensor, outer_carries, outer.statements), block)
