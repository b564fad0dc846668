"""Other libraries, loaded only when a contestant needs them and set up to compete fairly."""

import getpass
import os
import tempfile
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

from benchmarks.machine import thread_count

Function = Callable[..., Any]


def load_torch() -> ModuleType:
    import torch

    torch.set_num_threads(thread_count())
    return torch


def load_torch_compiler() -> Callable[[Function], Function]:
    """`torch.compile`, which keeps its kernels in a temporary folder between runs."""
    torch = load_torch()
    # After a few compilations of one function, PyTorch gives up on it.
    torch.compiler.reset()
    # A pool of compiling processes would start up in the background, while others are being timed.
    return partial(torch.compile, fullgraph=True, dynamic=False, options={"compile_threads": 1})


def load_jax() -> ModuleType:
    import jax

    jax.config.update("jax_platforms", "cpu")
    # Otherwise JAX quietly computes float64 inputs in float32.
    jax.config.update("jax_enable_x64", True)
    return jax


def load_pytblis() -> ModuleType:
    import pytblis

    pytblis.set_num_threads(thread_count())
    return pytblis


def serial_loops(function: Function) -> Function:
    return parallel_loops(function, parallel=False)


def parallel_loops(function: Function, parallel: bool = True) -> Function:
    """Compile with Numba. Every input is finite, so `fastmath` changes only the rounding."""
    import numba

    # By default the cache would lie beside the source.
    folder = os.path.join(tempfile.gettempdir(), f"tensorcalc_numba_{getpass.getuser()}")
    numba.config.CACHE_DIR = numba.config.CACHE_DIR or folder
    return numba.njit(function, parallel=parallel, fastmath=True, error_model="numpy", cache=True)
