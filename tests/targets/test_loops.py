"""The loop of the IR, carrying values. No notation makes such a loop, so it is built here."""

import array_api_strict
import numpy as np
import pytest

from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import INTEGER, REAL, Index, Load, Tensor
from tensorcalc.language.statements import Iteration, Port, Routine, loop_statements
from tensorcalc.language.verifier import verified
from tensorcalc.planning.plan import dense_strides
from tensorcalc.planning.steps import lay_out
from tensorcalc.planning.target import Placing
from tensorcalc.targets.arrays.library import NUMPY, Library
from tensorcalc.targets.cpu.target import CPU
from tests.support import assert_close, sample


def tensor(name, *lengths):
    return Tensor(name, tuple(map(build.integer, lengths)), REAL)


def recurrence(steps, width):
    """`a, b = sin(b) + x[t] + t, a` for each t. It gives every `a`, their sum, and the last `a` and `b`."""
    row, a, b, t = tensor("row", 1, width), tensor("a", width), tensor("b", width), Tensor("t", (), INTEGER)
    one, d, block = Index("one", build.ONE), Index("d", build.integer(width)), Block()
    terms = build.call("sin", Load(b, (d,))), Load(row, (build.ZERO, d)), build.cast(Load(t, ()), REAL)
    new = block.define("new", [d], build.add(*terms))
    kept = block.define("kept", [one, d], Load(new, (d,)))
    body = Routine((row, a, b, t), tuple(block.statements), (kept, new, new, a))
    reads = Port(tensor("x", steps, width), 0), Port(tensor("a0", width)), Port(tensor("b0", width))
    writes = (
        Port(tensor("every", steps, width), 0),
        Port(tensor("total", width), combine="sum"),
        Port(tensor("last_a", width)),
        Port(tensor("last_b", width)),
    )
    statements = loop_statements(Iteration(steps, 1, reads, writes, {1: body}, carried=2))
    inputs, outputs = (tuple(port.tensor for port in ports) for ports in (reads, writes))
    return verified(Routine(inputs, tuple(statements), outputs), "building")


@pytest.mark.parametrize("target", [CPU, NUMPY, Library(array_api_strict)], ids=["cpu", "numpy", "strict"])
@pytest.mark.parametrize(("steps", "width"), [(1, 3), (7, 3), (5, 20_001)])
def test_a_loop_carries_values(target, steps, width):
    x, a, b = sample(steps, width), sample(width) + 1, sample(width) - 1
    routine = recurrence(steps, width)
    strides = [dense_strides(each.lengths) for each in routine.inputs]
    run = target.prepare(lay_out(routine, strides, Placing(target, target.block)))(())
    given = [getattr(target, "xp", np).asarray(each.copy()) for each in (x, a, b)]
    results = run(given)
    assert_close(tuple(map(np.from_dlpack, given)), (x, a, b))
    every = []
    for t in range(steps):
        a, b = np.sin(b) + x[t] + t, a
        every.append(a)
    assert_close(tuple(map(np.from_dlpack, results)), (np.array(every), np.sum(every, axis=0), a, b))
