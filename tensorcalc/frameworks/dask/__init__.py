"""Dask: a job becomes a graph, whose tasks run small jobs on blocks. Dask's own schedulers run it."""
