"""Runs seeds in other processes, so that a crash or a hang costs only the seed that caused it."""

import faulthandler
import multiprocessing
from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool


def _guarded(function, seed, seconds):
    # Both print where the process was.
    faulthandler.enable()
    faulthandler.dump_traceback_later(seconds, exit=True)
    try:
        return function(seed)
    finally:
        faulthandler.cancel_dump_traceback_later()


def outcomes(function, seeds, processes, seconds):
    """Each seed with `function(seed)`, or with the exception if that raised or its process died."""
    seeds, running = iter(seeds), {}

    def start(pool=None):
        # A pool of one, since the death of a worker fails all the work of its pool.
        pool = pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        if (seed := next(seeds, None)) is None:
            pool.shutdown()
        else:
            running[pool.submit(_guarded, function, seed, seconds)] = seed, pool

    for _ in range(processes):
        start()
    while running:
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            seed, pool = running.pop(future)
            start(None if isinstance(future.exception(), BrokenProcessPool) else pool)
            yield seed, future.exception() or future.result()
