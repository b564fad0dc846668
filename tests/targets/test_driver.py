"""A plan runs in one native call, and its machine code is kept from one process to the next."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tensorcalc as tc
from tensorcalc.targets.cpu import driver
from tensorcalc.targets.cpu.expressions import Evaluation
from tests.support import STEP, forget_plans, sample

MIXED = "h[i,k] := A[i,j]*A[j,k] |> tanh; m[i] := max[k](h[i,k]); y[I[i] in range(3)] := m[i]*h[i,k]"


def test_the_check_of_a_gradient_for_nan_makes_no_copy_of_it(monkeypatch):
    text = "R[l,x,r,y] := U[a,A,l]*T[x,a,z,b]*T[z,A,y,B]*U[b,B,r] |> sqrt"
    inputs = {"T": abs(sample(16, 16, 16, 16)), "U": abs(sample(16, 16, 16))}
    copies, dense = [], Evaluation._dense
    monkeypatch.setattr(Evaluation, "_dense", lambda self, array: copies.append(array) or dense(self, array))
    forget_plans()
    tc.value_and_grad(text, **inputs)
    assert not copies


@pytest.mark.parametrize(
    ("text", "inputs", "options"),
    [
        (STEP, {"T": sample(3, 3, 3, 3)}, {}),
        (MIXED, {"A": sample(4, 4)}, {}),
        (MIXED, {"A": sample(200, 200)}, {}),
        ("G[i,j] := X[i,k]*X[j,k]; y[i] := sin(G[i,j])", {"X": sample(400, 9)}, {"memory_limit": 400_000}),
    ],
    ids=["products", "small", "kernels and products", "slices"],
)
def test_a_value_and_its_gradient_take_one_native_call(monkeypatch, text, inputs, options):
    calls, (code, *entries) = [], driver.driver()

    def counted(entry):
        return lambda *given: calls.append(entry(*given)) or calls[-1]

    monkeypatch.setattr(driver, "driver", lambda: (code, *map(counted, entries)))
    forget_plans()
    positions = {"I": np.arange(len(inputs["A"])) % 3} if "A" in inputs else {}
    tc.value_and_grad(text, **inputs, **positions, **options)
    forget_plans()
    # Under a limit, Python is asked for each of the two results when the plan first needs it.
    assert [status for status in calls if status >= -1] == [0]
    assert len(calls) <= 1 + 2 * bool(options)


SCRIPT = """
import numpy as np, tensorcalc as tc
from tensorcalc import caches
stored, store = [], caches.store
caches.store = lambda kind, *more: stored.append(kind) or store(kind, *more)
{}
print(tc.contract("s := abs(x[i] - 3)", x=np.ones(100_000)), stored.count("code"))
"""


def compilations(folder, preamble=""):
    finished = subprocess.run(
        [sys.executable, "-W", "error", "-c", SCRIPT.format(preamble)],
        cwd=Path(__file__).parents[2],
        env={**os.environ, "TENSORCALC_CACHE": str(folder)},
        capture_output=True,
        text=True,
    )
    assert (finished.returncode, finished.stderr) == (0, "")
    value, count = finished.stdout.split()
    assert value == "200000.0"
    return int(count)


def test_a_second_run_compiles_nothing_unless_the_code_is_damaged_or_foreign(tmp_path):
    with ThreadPoolExecutor(3) as pool:
        assert max(pool.map(compilations, [tmp_path] * 3)) > 0
    assert compilations(tmp_path) == 0
    files = list((tmp_path / "code").iterdir())
    for path in files:
        path.write_bytes(path.read_bytes()[:100] + bytes(200) + path.read_bytes()[300:])
    assert [compilations(tmp_path), compilations(tmp_path)] == [len(files), 0]
    another_version = "from tensorcalc.targets.cpu import machine_code; machine_code.VERSION = '0'"
    assert compilations(tmp_path, another_version) == len(files)


def test_a_cache_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    assert compilations(tmp_path / "file") > 0
