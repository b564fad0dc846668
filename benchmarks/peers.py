"""Other libraries, loaded only when a contestant needs them and set up to compete fairly."""

from types import ModuleType

from benchmarks.machine import thread_count


def load_torch() -> ModuleType:
    import torch

    torch.set_num_threads(thread_count())
    return torch


def load_jax() -> ModuleType:
    import jax

    jax.config.update("jax_platforms", "cpu")
    # Otherwise JAX quietly computes float64 inputs in float32.
    jax.config.update("jax_enable_x64", True)
    return jax
