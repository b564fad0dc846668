"""A sample of the generated programs. `make fuzz-large` runs many more, and any seed alone."""

import itertools
import os
import signal
from collections import Counter
from concurrent.futures.process import BrokenProcessPool

import pytest

from tests.generators import scaled
from tests.large import trials
from tests.large.generator import FAMILIES, family_of
from tests.large.routes import ROUTES
from tests.large.workers import outcomes

_PROGRAMS_FOR_A_SHARE = 2
#: One program alone may take a route with inputs that cannot show its faults.
_PROGRAMS_FOR_A_ROUTE = 2
#: Which routes a program takes depends on the processor, so a family may go on this long to reach its own.
_MOST_FURTHER_PROGRAMS = 120


@pytest.mark.skipif(bool(os.environ.get("TENSORCALC_TEST_KERNELS")), reason="it needs the real thresholds")
@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_agrees_with_the_oracle_and_reaches_its_routes(family):
    least = scaled(_PROGRAMS_FOR_A_SHARE * FAMILIES[family].share)
    seeds = (seed for seed in itertools.count() if family_of(seed) == family)
    missing = Counter(
        {name: _PROGRAMS_FOR_A_ROUTE for name, route in ROUTES.items() if route.family == family}
    )
    faults = []
    for count, seed in enumerate(itertools.islice(seeds, least + _MOST_FURTHER_PROGRAMS)):
        if count >= least and not missing:
            break
        # If the process dies, the last line says where.
        print("seed", seed)
        report = trials.run(seed)
        missing -= Counter(report.routes)
        faults += report.faults[:1]
    if faults:
        pytest.fail("\n\n".join(faults), pytrace=False)
    assert not missing


def test_every_route_has_a_family_that_must_reach_it():
    assert {route.family for route in ROUTES.values()} <= set(FAMILIES)


def _crash_at_one(seed):
    if seed == 1:
        signal.raise_signal(signal.SIGSEGV)
    return 10 * seed


def test_a_crash_costs_only_its_own_seed():
    found = dict(outcomes(_crash_at_one, range(3), processes=1, seconds=60))
    assert isinstance(found.pop(1), BrokenProcessPool)
    assert found == {0: 0, 2: 20}
