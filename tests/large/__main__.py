"""Runs a range of generated programs against the oracle, and tallies their routes."""

import argparse
import os
import sys
import time
import traceback
from collections import Counter
from concurrent.futures.process import BrokenProcessPool

from tqdm import tqdm

from tests.large import trials
from tests.large.cases import cases
from tests.large.generator import FAMILIES, family_of
from tests.large.routes import ENVIRONMENT, ROUTES
from tests.large.workers import outcomes


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.large", description=__doc__)
    parser.add_argument("seeds", type=int, nargs="*", help="these alone, in place of a range")
    parser.add_argument("--first", type=int, default=0, help="the first seed of the range")
    parser.add_argument("--count", type=int, default=20_000, help="the length of the range")
    parser.add_argument("--family", choices=FAMILIES, help="skip the seeds of other families")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    parser.add_argument("--timeout", type=float, default=120, help="seconds after which a seed has hung")
    options = parser.parse_args()
    seeds = options.seeds or range(options.first, options.first + options.count)
    seeds = [seed for seed in seeds if options.family in (None, family_of(seed))]

    # With a worker on each core, BLAS threads would only spin while they wait for one another.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.update(ENVIRONMENT)
    start, failed, reached, counts = time.monotonic(), [], Counter(), Counter()
    finished = outcomes(trials.run, seeds, options.processes, options.timeout)
    for seed, report in tqdm(finished, total=len(seeds), disable=None):
        if isinstance(report, Exception):
            # If the process lived, the fault is in this package, and making the cases may fail again.
            shown = map(str, cases(seed)) if isinstance(report, BrokenProcessPool) else [f"seed {seed}"]
            report = trials.Report(seed, ["\n".join([*shown, "".join(traceback.format_exception(report))])])
        reached.update(report.routes)
        counts.update(report.counts)
        if report.faults:
            failed.append(seed)
            tqdm.write(f"FAULT in {report.faults[0]}\n")
            sys.stdout.flush()

    print("Programs that took each route:", *[f"{reached[name]:8,} {name}" for name in ROUTES], sep="\n")
    print("Checked:", *[f"{count:8,} {name}" for name, count in sorted((+counts).items())], sep="\n")
    print(f"{len(seeds):,} programs in {time.monotonic() - start:.0f} s: {len(failed)} with faults")
    if failed:
        sys.exit(f'To run them alone: make fuzz-large ARGS="{" ".join(map(str, sorted(failed)))}"')


if __name__ == "__main__":
    main()
