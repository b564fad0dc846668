"""Measure in a new process, where no cache is warm and no other case has raised the peak memory."""

import multiprocessing
import os
import resource
import shutil
import sys
import weakref
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar
from unittest.mock import patch

Result = TypeVar("Result")


def in_fresh_process(function: Callable[..., Result], *arguments: Any, cache: str | None = None) -> Result:
    """Call a module-level function in a new interpreter, which imports only that function's module.

    It keeps its machine code in the folder `cache`, or else in an empty one that is then deleted.
    """
    with (
        TemporaryDirectory() as empty,
        patch.dict(os.environ, TENSORCALC_CACHE=cache or empty),
        ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool,
    ):
        return pool.submit(function, *arguments).result()


def second_runs(function: Callable[..., Result], *arguments: Any) -> Callable[[], Result]:
    """Run the function once. Each later run is a new process, with a copy of the cache that this one left."""
    left = TemporaryDirectory()
    in_fresh_process(function, *arguments, cache=left.name)

    def run() -> Result:
        with TemporaryDirectory() as copy:
            shutil.copytree(left.name, copy, dirs_exist_ok=True)
            return in_fresh_process(function, *arguments, cache=copy)

    weakref.finalize(run, left.cleanup)
    return run


def peak_resident_bytes() -> int:
    if sys.platform == "linux":
        # There, getrusage starts from the peak of the parent process.
        status = Path("/proc/self/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024
