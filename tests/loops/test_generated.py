"""A seeded sample of generated programs. `make fuzz-loops` runs many more."""

import pytest

from tests.loops import routes
from tests.loops.generator import generate

# Each route has seeds of its own, so that together they see many programs.
CASES = [
    pytest.param(route, 100 * number + seed, id=f"{route.__name__}-{seed}")
    for number, route in enumerate(routes.ROUTES)
    for seed in range(4 if route in routes.ROUTES[:5] else 2)
]


@pytest.mark.parametrize(("route", "seed"), CASES)
def test_against_the_written_out_text(route, seed):
    assert any(routes.check(generate(each), route) for each in range(seed, 10_000, 2000))


@pytest.mark.parametrize("seed", range(2))
def test_higher_orders(seed):
    routes.check_higher_orders(generate(seed, width=2))


@pytest.mark.parametrize("seed", range(6))
def test_against_finite_differences_of_the_loop_interpreter(seed):
    routes.check_differences(generate(seed, width=2))
