"""With Dask's setting `array.query-planning`, arrays are expressions. We write graphs, and so convert.

`from_graph` is all that we use of Dask beyond its public interface. The tests fail if it changes.
"""

from __future__ import annotations

import dask.array as da
from dask.array.core import Array as GraphArray
from dask.array.utils import meta_from_array
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph


def as_graph(array: da.Array) -> GraphArray:
    if isinstance(array, GraphArray):
        return array
    lowered = array.optimize()
    return GraphArray(lowered.__dask_graph__(), lowered.name, lowered.chunks, dtype=lowered.dtype)


def as_configured(array: GraphArray) -> da.Array:
    """A new object, since assigning to entries changes a Dask array's graph in place."""
    if isinstance(array, da.Array):
        return array.copy()
    from dask.array._array_expr._collection import from_graph

    graph = _NamedGraph(array.dask.layers, array.dask.dependencies)
    keys = list(flatten(array.__dask_keys__()))
    return from_graph(graph, meta_from_array(array), array.chunks, keys, "tensorcalc")


class _NamedGraph(HighLevelGraph):  # type: ignore[misc]
    def __dask_tokenize__(self) -> list[str]:
        """The layers' names say what they compute. Dask would otherwise hash every task, with its data."""
        return sorted(self.layers)
