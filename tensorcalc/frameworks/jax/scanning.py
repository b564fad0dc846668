"""A recurrence as `lax.scan`, or as `lax.while_loop` if its number of steps is known only during the run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from tensorcalc.frameworks.jax.dtypes import canonical
from tensorcalc.frameworks.jax.requirements import Requirement
from tensorcalc.language.expressions import INTEGER, Tensor
from tensorcalc.language.positions import whole
from tensorcalc.language.scans import named_steps
from tensorcalc.language.statements import Origin, Stepping
from tensorcalc.planning.target import Array
from tensorcalc.targets.arrays.library import StepRunner


def scanned(
    stepping: Stepping,
    body: StepRunner,
    carried: list[Array],
    stacks: Sequence[Tensor],
    requirements: list[Requirement],
) -> list[Array]:
    """The results. `requirements` gets, for each of the body's, the first step that fails it."""
    count, outside, zero = len(carried), len(requirements), jnp.zeros((), canonical(INTEGER))
    trees: list[Any] = []

    def traced(number: Array, carried: list[Array]) -> tuple[list[Array], list[list[Array]]]:
        outputs = body(number, carried)
        own = [
            (holds, jax.tree_util.Partial(partial(_at_step, stepping.origin), refusal, number))
            for holds, refusal in requirements[outside:]
        ]
        del requirements[outside:]
        trees[:] = map(jax.tree.structure, own)
        return outputs, list(map(jax.tree.leaves, own))

    def step(state: tuple[Array, list[Array], list[list[Array]]], limit: Any) -> tuple[Any, list[Array]]:
        taken, carried, earlier = state
        outputs, found = traced(limit - 1 - taken if stepping.is_reversed else taken, carried)
        firsts = [
            [jnp.where(old[0], *pair) for pair in zip(new, old, strict=True)]
            for new, old in zip(found, earlier, strict=True)
        ]
        return (taken + 1, outputs[:count], firsts), outputs[count:]

    def limited_step(state: Any) -> Any:
        (taken, carried, _), results = state
        state, entries = step(state[0], carried[0])
        number = carried[0] - 1 - taken if stepping.is_reversed else taken
        return state, [stack.at[number].set(entry) for stack, entry in zip(results, entries, strict=True)]

    shapes = jax.eval_shape(traced, zero, carried)[1]
    state = (zero, carried, jax.tree.map(lambda each: jnp.ones(each.shape, each.dtype), shapes))
    if stepping.is_limited:
        empty = [jnp.zeros(each.lengths, canonical(each.dtype)) for each in stacks]
        state, results = jax.lax.while_loop(
            lambda state: state[0][0] < state[0][1][0], limited_step, (state, empty)
        )
    else:
        length = whole(stepping.length)
        state, results = jax.lax.scan(
            lambda state, _: step(state, length), state, length=length, reverse=stepping.is_reversed
        )
    requirements += [tree.unflatten(leaves) for tree, leaves in zip(trees, state[2], strict=True)]
    return [*state[1], *results]


def _at_step(origin: Origin, refusal: Callable[[], Exception], number: Array) -> Exception:
    return named_steps(refusal(), [(origin, int(number))])
