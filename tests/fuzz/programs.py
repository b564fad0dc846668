"""Runs generated programs on every executor, against the loop interpreter and its finite differences."""

import argparse
import contextlib
import io
import itertools
import sys
import time
import traceback

from tests.fuzz.executors import EXECUTORS
from tests.generators import WITH_ROWS
from tests.generators.cases import Case
from tests.reference import differences
from tests.support import as_tuple, assert_close, reference_loss

TOLERANCE = 1e-9


def faults(seed, executors=EXECUTORS):
    """The name of each executor that gets this seed's program wrong, with the traceback."""
    with contextlib.redirect_stdout(io.StringIO()):
        case = Case(seed, lengths=(1, 5) if seed % 5 else (2, 7), layouts=True)
    checked = None
    for executor in executors:
        try:
            results, gradients = executor(case)
            if results is not None:
                assert_close(tuple(results), as_tuple(case.result), TOLERANCE)
            if gradients is not None and checked is None:
                by_name = dict(zip(case.names, gradients, strict=True))
                differences.check_gradients(
                    reference_loss(case.text, case.cotangent), case.inputs, by_name, seed
                )
                checked = tuple(gradients)
            elif gradients is not None:
                assert_close(tuple(gradients), checked, TOLERANCE)
        except Exception:
            yield executor.__name__, f"{case.text}\n{traceback.format_exc(-4)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--seed", type=int, default=time.time_ns() % 10**9, help="of the first program")
    parser.add_argument("--only", nargs="+", choices=[each.__name__ for each in EXECUTORS], help="executors")
    options = parser.parse_args()
    executors = [each for each in EXECUTORS if not options.only or each.__name__ in options.only]
    end, found = time.monotonic() + 60 * options.minutes, 0
    for number in itertools.count(options.seed):
        seed = number + WITH_ROWS * (number < WITH_ROWS and number % 2)
        for name, report in faults(seed, executors):
            found += 1
            print(f"FAULT on {name}, seed {seed}\n{report}", flush=True)
        if time.monotonic() > end:
            break
    print(f"{number - options.seed + 1} programs from seed {options.seed}: {found} faults")
    sys.exit(bool(found))


if __name__ == "__main__":
    main()
