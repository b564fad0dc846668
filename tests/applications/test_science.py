"""The examples from the sciences run small, and agree with their independent answers."""

import ast
import importlib

import numpy as np
import pytest

import tensorcalc as tc
from tests.applications.test_examples import findings


@pytest.fixture
def found_by(monkeypatch, capsys, tmp_path):
    """Run an example in this process, which spares its imports, and check that it draws a picture."""

    def call(name, *arguments):
        picture = tmp_path / "picture.png"
        monkeypatch.setattr("sys.argv", [name, *arguments, "--output", str(picture)])
        importlib.import_module(f"examples.{name}").main()
        assert picture.read_bytes().startswith(b"\x89PNG")
        return {label: ast.literal_eval(value) for label, value in findings(capsys.readouterr().out).items()}

    return call


def test_waves(found_by):
    found = found_by("waves", "--side", "28", "--shots", "4", "--iterations", "25")
    slope = found["Slope of the misfit along a random direction"]
    assert slope != 0
    assert slope == pytest.approx(found["The same by finite differences in NumPy"], rel=1e-6)
    assert found["Error of the speeds, after"] < found["Error of the speeds, before"] / 2


def test_hidden_markov(found_by):
    found = found_by("hidden_markov", "--length", "1000", "--rounds", "30")
    assert found["Fitted levels"] == pytest.approx(found["True levels"], abs=0.1)
    assert found["Share of states decoded rightly"] > 0.95
    assert found["Log-likelihood of a few points"] == pytest.approx(
        found["The same by enumeration"], rel=1e-9
    )
    assert found["Their likeliest path"] == found["That path by enumeration"]
    assert len(set(found["Their likeliest path"])) > 1
    assert found["Largest error in the chances of their states"] < 1e-12


def test_gaussian_process(found_by):
    found = found_by("gaussian_process", "--points", "30")
    assert found["Loss"] == pytest.approx(found["Least loss by SciPy, without gradients"], abs=1e-4)
    assert found["Largest error of the mean"] < 1e-11
    assert found["Largest error of the covariance"] < 1e-11
    # The spread of 4,000 draws has a standard error of 1.1%.
    assert found["Spread of the draws over SciPy's, least and most"] == pytest.approx([1, 1], abs=0.05)


def test_coupled_cluster(monkeypatch, capsys):
    from pyscf.lib import with_omp_threads

    from examples.coupled_cluster import main

    # The loops run step by step, as at the default basis. To compile them whole would take seconds.
    monkeypatch.setattr("tensorcalc.planning.recurrences.LEAST_INLINED_RUNS", 10**9)
    monkeypatch.setattr("sys.argv", ["coupled_cluster", "--basis", "sto-3g"])
    with with_omp_threads(1):
        main()
    found = {label: float(value) for label, value in findings(capsys.readouterr().out).items()}
    assert found["CCSD(T) correlation energy"] == pytest.approx(found["PySCF's correlation energy"], abs=1e-9)
    assert found["Electrons in the density matrix"] == pytest.approx(10, abs=1e-7)
    assert found["Largest difference from PySCF's density matrix"] < 1e-7


def test_ipeps(found_by):
    found = found_by("ipeps", "--chi", "8", "--steps", "12")
    assert found["Energy per site"] == pytest.approx(-0.6602, abs=1e-4)


def test_ipeps_gradient_matches_finite_differences():
    from examples.ipeps import ENERGY, bond

    X, way = np.random.default_rng(1).random((2, 2, 2, 2, 2, 2))
    X[0, 0, 0, 0, 0] = 3
    (_, slopes), (up, _), (down, _) = (
        tc.value_and_grad(ENERGY, X=X + step * way, H=bond(), chi=8, steps=12, wrt="X")
        for step in (0, 1e-5, -1e-5)
    )
    assert np.vdot(slopes["X"], way) == pytest.approx((up - down) / 2e-5, rel=1e-6)
