"""Dask: a job becomes a graph, whose tasks run small jobs on blocks. Dask's own schedulers run it."""

from tensorcalc.frameworks.dask.framework import framework_for

__all__ = ["framework_for"]
