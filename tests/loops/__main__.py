"""Runs generated programs with loops on every route: python -m tests.loops --first 0 --count 500."""

import argparse
import os
import sys
import traceback

os.environ["TENSORCALC_VERIFY"] = "1"

from tests.fuzz.executors import patched
from tests.loops import routes
from tests.loops.generator import generate


def higher_orders(case):
    with patched(planning__recurrences__LEAST_INLINED_RUNS=0 if len(case.text) % 2 else 10**9):
        routes.check_higher_orders(case)


def differences(case):
    if case.inputs["n"] <= 9:
        routes.check_differences(case)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument(
        "--routes", nargs="*", help="their names, or higher_orders or differences; by default, all"
    )
    options = parser.parse_args()
    chosen = [
        each
        for each in (*routes.ROUTES, higher_orders, differences)
        if each.__name__ in (options.routes or [each.__name__])
    ]
    failures, refusals = 0, dict.fromkeys([each.__name__ for each in chosen], 0)
    for seed in range(options.first, options.first + options.count):
        case = generate(seed)
        for route in chosen:
            try:
                refusals[route.__name__] += (
                    not routes.check(case, route) if route in routes.ROUTES else bool(route(case))
                )
            except Exception as error:
                failures += 1
                print(f"seed {seed}, {route.__name__}: {' '.join(str(error).split())[:200]}", flush=True)
                if options.count == 1:
                    print(case.text, traceback.format_exc(), sep="\n")
    print(
        f"{options.count} programs on {len(chosen)} routes: {failures} failures. Refused by name: {refusals}"
    )
    sys.exit(bool(failures))


main()
