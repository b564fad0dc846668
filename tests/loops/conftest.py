import pytest

from tests.support import forget_plans


@pytest.fixture(params=[10**9, 0], ids=["driver", "one function"])
def either_route(request, monkeypatch):
    """Every loop is a loop of the driver, or every loop that can be is one piece of machine code."""
    monkeypatch.setattr("tensorcalc.planning.recurrences.LEAST_INLINED_RUNS", request.param)
    forget_plans()
    yield
    forget_plans()
