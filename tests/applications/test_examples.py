"""Each example runs as a script and prints the right answers."""

import ast
import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]


def run(name, *arguments):
    finished = subprocess.run(
        [sys.executable, "-W", "error", ROOT / "examples" / f"{name}.py", *arguments],
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def findings(output):
    """The printed lines of the form `label: value`."""
    return dict(line.split(": ", 1) for line in output.splitlines() if ": " in line)


def test_every_example_has_a_test():
    tests = "".join(path.read_text(encoding="utf-8") for path in Path(__file__).parent.glob("test_*.py"))
    for path in (ROOT / "examples").glob("*.py"):
        assert f"def test_{path.stem}" in tests


def test_four_tensor_step():
    output = run("four_tensor_step")
    T = np.random.default_rng(0).standard_normal((6, 6, 6, 6)) / 6
    M = np.einsum("xazb,xcwb,wCyB,zAyB->aAcC", T, T, T, T, optimize=True)
    assert f"sum(sin(M)) = {np.sin(M).sum():.6f}" in output
    assert "given real T, dM" in output
    assert "return dT" in output
    found = findings(output)
    derived = float(found["Slope along a random direction, from dT"])
    assert derived == pytest.approx(float(found["The same by finite differences"]), rel=1e-5)
    assert output.endswith("They agree.\n")


def test_integer_exponents():
    found = {label: ast.literal_eval(value) for label, value in findings(run("integer_exponents")).items()}
    first, second = round(3 * math.log(3), 6), round(9 * math.log(3), 6)
    assert found.pop("y") == pytest.approx([12, 15])
    assert found == {
        "Jacobian to x": [[3, 4.5], [4.5, 3]],
        "Jacobian to a frozen E is zero": True,
        "Powers of 3, to the base": [1, 1, 6, 6],
        "Powers of 3, to the exponents": [[first, 0], [first, 0], [0, second], [0, second]],
    }


def test_diagonal_embedding():
    found = findings(run("diagonal_embedding"))
    assert found["The gradient is 2x"] == "True"
    assert float(found["Peak allocation in MB"]) < 10 * float(found["Size of x in MB"])
    assert found["Types after a float32 softmax"] == "float32 float32"
    assert found["That gradient matches the chain rule"] == "True"


def test_torch_layer():
    found = {label: float(value) for label, value in findings(run("torch_layer")).items()}
    assert found["Error on new points, after training"] < found["Error on new points, before"] / 20


def test_hotrg(tmp_path):
    output = run("hotrg", "-D", "4", "--points", "2", "--output", tmp_path / "plot.png")
    assert "[2/2] beta 0.500: ln Z 1.025" in output
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_loss_after_step():
    found = {label: float(value) for label, value in findings(run("loss_after_step")).items()}
    assert found["Loss"] == pytest.approx(found["Loss by loops"], rel=1e-9)
    assert found["Slope by loops"] != 0
    assert found["Slope by reverse mode"] == pytest.approx(found["Slope by loops"], rel=1e-9)
    assert found["Slope by forward mode"] == pytest.approx(found["Slope by loops"], rel=1e-9)


def test_dmrg():
    # Exact diagonalisation among the states with six spins up. S·S is half of a swap, less a quarter.
    states = [state for state in range(2**12) if state.bit_count() == 6]
    hamiltonian = -11 / 4 * np.eye(len(states))
    for place, state in enumerate(states):
        for site in range(11):
            swapped = state ^ (0b11 << site) if (state >> site) & 0b11 in (0b01, 0b10) else state
            hamiltonian[states.index(swapped), place] += 1 / 2
    energies = [float(energy) for energy in findings(run("dmrg", "--sites", "12")).values()]
    assert len(energies) == 4
    assert energies[-1] == pytest.approx(np.linalg.eigvalsh(hamiltonian)[0], abs=1e-9)


def test_gpt2_with_small_random_weights():
    import torch
    from torch.nn import functional

    from examples.gpt2 import GPT2, LINEAR, stacked

    torch.manual_seed(0)
    sides = dict(zip(LINEAR.values(), [(8, 24), (8, 8), (8, 20), (20, 8)], strict=True))
    shapes = {"wte.weight": (11, 8), "wpe.weight": (9, 8), "ln_f.weight": (8,), "ln_f.bias": (8,)}
    for n in range(3):
        for name, shape in {**sides, "ln_1": (8,), "ln_2": (8,)}.items():
            shapes |= {f"h.{n}.{name}.weight": shape, f"h.{n}.{name}.bias": shape[-1:]}
    w = {name: torch.randn(shape, dtype=float, requires_grad=True) for name, shape in shapes.items()}

    def normed(x, name):
        return functional.layer_norm(x, (8,), w[f"{name}.weight"], w[f"{name}.bias"])

    def linear(x, name):
        return x @ w[f"{name}.weight"] + w[f"{name}.bias"]

    tokens = torch.randint(11, (7,))
    x = w["wte.weight"][tokens] + w["wpe.weight"][:7]
    for h in ("h.0", "h.1", "h.2"):
        parts = linear(normed(x, f"{h}.ln_1"), f"{h}.attn.c_attn").view(7, 3, 2, 4).permute(1, 2, 0, 3)
        heads = functional.scaled_dot_product_attention(*parts, is_causal=True)
        x = x + linear(heads.transpose(0, 1).flatten(1), f"{h}.attn.c_proj")
        hidden = functional.gelu(linear(normed(x, f"{h}.ln_2"), f"{h}.mlp.c_fc"), approximate="tanh")
        x = x + linear(hidden, f"{h}.mlp.c_proj")
    logits = normed(x, "ln_f") @ w["wte.weight"].T
    both = [
        (logits, functional.cross_entropy(logits[:-1], tokens[1:])),
        GPT2(tokens=tokens, **stacked(w, 3, 2)),
    ]
    torch.testing.assert_close(*[(*each, *torch.autograd.grad(each[1], list(w.values()))) for each in both])
