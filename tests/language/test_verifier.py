"""The verifier sees each kind of broken routine, and the tests run with it on."""

from dataclasses import replace

import numpy as np
import pytest

import tensorcalc as tc
from tensorcalc.language import build, verifier
from tensorcalc.language.expressions import INTEGER, REAL, Call, Index, Load, Tensor
from tensorcalc.language.statements import Define, Factor, Routine, Scatter
from tensorcalc.planning import planner

THREE, FOUR = build.integer(3), build.integer(4)
i, j, far = Index("i", THREE), Index("j", THREE), Index("k", FOUR)
x, y, z = (Tensor(name, (THREE,), REAL) for name in "xyz")
A, k = Tensor("A", (THREE, THREE), REAL), Tensor("k", (THREE,), INTEGER)
entry = Load(x, (i,))
COPY = Define(y, (i,), entry)


@pytest.mark.parametrize(
    ("statements", "problem"),
    [
        ([COPY, COPY], "assigned twice"),
        ([], "output y"),
        ([replace(COPY, body=Load(z, (i,)))], "reads z"),
        ([replace(COPY, body=Load(Tensor("#total", (), REAL)))], "reads #total"),
        ([replace(COPY, body=Load(Tensor("x", (FOUR,), REAL), (i,)))], "reads x"),
        ([replace(COPY, body=Load(x, (j,)))], "j is not bound"),
        ([replace(COPY, body=Load(x, (Index("i"),)))], "no type"),
        ([replace(COPY, body=Load(x, (i, i)))], "number of subscripts"),
        ([replace(COPY, body=Load(x, (build.add(i, 1),)))], "leaves x"),
        ([replace(COPY, body=Load(x, (entry,)))], "subscript of x is a float64"),
        ([replace(COPY, body=Load(k, (i,)))], "int64 is stored as a float64"),
        ([replace(COPY, body=Call("add", (entry, Load(k, (i,))), REAL))], "types of add"),
        ([replace(COPY, body=Call("exp", (entry, entry), REAL))], "2 arguments"),
        ([replace(COPY, body=Call("where", (entry, entry, entry), REAL))], "not boolean"),
        ([replace(COPY, body=build.call("stop_gradient", entry))], "stop_gradient is left"),
        ([Define(y, (far,), build.constant(0, REAL))], "do not cover"),
        ([Scatter(y, k, (i,), (i,), entry)], "base"),
        ([Scatter(y, None, (i,), (i,), entry, "mean")], "cannot combine"),
        ([Factor(y, "eigh", 1, (A,))], "that eigh gives"),
    ],
)
def test_each_kind_of_fault_is_seen(statements, problem):
    with pytest.raises(AssertionError, match=problem):
        verifier.verified(Routine((x, k, A), tuple(statements), (y,)), "a pass", planner.PLACEHOLDERS)


def test_a_sound_routine_passes():
    assert list(verifier.problems(Routine((x,), (COPY,), (y,)))) == []


def test_a_broken_pass_is_named(monkeypatch):
    def forgetful(routine):
        return routine.with_statements([])

    monkeypatch.setattr(planner, "lower_rotations", forgetful)
    with pytest.raises(tc.TensorCalcError, match="after forgetful"):
        tc.contract("verified[i] := sin(x[i])", x=np.ones(3))
