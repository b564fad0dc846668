"""A new scalar or matrix function is one row of a table. Here a copy of the package gets one of each."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
ERF = '_analytic("erf", "2/sqrt(pi)*exp(-x^2)", real_only=True, keeps_zero=True),'
DET = """MatrixFunction(
    "det", "D := det(A[i,j])", {"D": ""}, lambda library, A: [library.xp.asarray(library.xp.linalg.det(A))],
    "one[@,i,k] := where(i == k, A[@,i,k]^0, 0); inverse[@,j,k] := solve(A[@,i,j], one[@,i,k]);"
    "dA[@,i,j] := dD[@]*conj(D[@]*inverse[@,j,i])", is_square=True,
),"""
USE = """
import math, jax, numpy as np, torch, tensorcalc as tc
from numpy.testing import assert_allclose

jax.config.update("jax_enable_x64", True)
text = "y[i] := erf(x[i])"
for length, convert in [(5, np.array), (50_000, np.array), (5, torch.tensor), (5, jax.numpy.array)]:
    x = np.linspace(-2, 2, length)
    value, gradients = tc.value_and_grad(text, x=convert(x))
    assert_allclose(value, [math.erf(each) for each in x])
    assert_allclose(gradients["x"], 2 / math.sqrt(math.pi) * np.exp(-x**2))
assert "compiled" in str(tc.explain(text, x=np.ones(50_000)))

text, A = "D[b] := det(A[b,i,j])", np.array([[[1.0, 2], [3, 5]], [[2, 0], [1, 4]]])
cofactors = [[[5, -3], [-2, 1]], [[4, -1], [0, 2]]]
for convert in (np.array, torch.tensor, jax.numpy.array):
    value, gradients = tc.value_and_grad(text, A=convert(A))
    assert_allclose(value, [-1, 8])
    assert_allclose(gradients["A"], cofactors, atol=1e-12)
assert_allclose(tc.contract(tc.derive(text, wrt="A"), A=A, dD=np.ones(2)), cofactors, atol=1e-12)
print(tc.__file__)
"""


def test_one_row_gives_a_function_with_its_derivative_on_every_target(tmp_path):
    for folder in ("tensorcalc", "grammar"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    for name, row in (("functions.py", ERF), ("matrix_functions.py", DET)):
        table = tmp_path / "tensorcalc" / "language" / name
        table.write_text(table.read_text().replace("_ROWS = (", f"_ROWS = ({row}"))
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    finished = subprocess.run(
        [sys.executable, "-c", USE], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert finished.stdout.startswith(str(tmp_path)), finished.stderr
