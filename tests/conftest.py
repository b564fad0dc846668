import gc
import os
import tempfile

import pytest

# With a worker on each core, BLAS threads would only spin while they wait for one another.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("MKL_NUM_THREADS", "1")

# Every routine is verified after every pass.
os.environ["TENSORCALC_VERIFY"] = "1"

# With PyTorch and JAX loaded, a full collection takes long, and planning would set off many.
gc.set_threshold(20_000, 20, 50)

pytest.register_assert_rewrite("tests.support", "tests.reference.differences")


def pytest_configure(config):
    """The tests neither read nor fill the user's cache."""
    folder = tempfile.TemporaryDirectory()
    config.add_cleanup(folder.cleanup)
    os.environ["TENSORCALC_CACHE"] = folder.name


@pytest.fixture(params=["numpy", "array-api-strict"])
def contract(request):
    """`tc.contract` on each array library in turn. It takes lists or NumPy arrays, and copies them."""
    import tensorcalc as tc
    from tests.support import arrays, from_strict, to_strict

    def run(source, /, **values):
        inputs = arrays(**values)
        strict = to_strict(inputs)
        if request.param == "numpy" or all(strict[name] is inputs[name] for name in inputs):
            return tc.contract(source, **inputs)
        return from_strict(tc.contract(source, **strict))

    return run


@pytest.fixture
def compile_every_loop(monkeypatch):
    """Loops of any size become kernels, and those with more than a few points are cut into tasks."""
    from tests.support import forget_plans

    monkeypatch.setattr("tensorcalc.planning.costs.LEAST_COMPILED_POINTS", 1)
    monkeypatch.setattr("tensorcalc.planning.costs.LEAST_COMPILED_COPY", 1)
    monkeypatch.setattr("tensorcalc.planning.rates.PARALLEL_CYCLES", 200)
    monkeypatch.setattr("tensorcalc.planning.patterns.LEAST_OWN_POINTS", 1)
    forget_plans()
    yield
    forget_plans()


@pytest.fixture
def without_tiles(monkeypatch):
    """For tests that need a large intermediate array, which tiles would spare."""
    from tests.support import forget_plans

    monkeypatch.setattr("tensorcalc.pipeline.tiled", lambda *_: None)
    forget_plans()
    yield
    forget_plans()


@pytest.fixture(autouse=True)
def _on_kernels_if_asked(request):
    if os.environ.get("TENSORCALC_TEST_KERNELS"):
        request.getfixturevalue("compile_every_loop")
