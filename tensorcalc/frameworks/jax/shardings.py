"""On a mesh with `Explicit` axes, a type says how its array is sharded, so our results have to say it too."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
from jax.sharding import NamedSharding, PartitionSpec

from tensorcalc.frameworks.jax.internals import varying_axes
from tensorcalc.language.expressions import Index, Tensor
from tensorcalc.language.statements import Define, Routine
from tensorcalc.planning.target import Array


def on_the_mesh(
    function: Callable[..., list[Array]], routine: Routine, arrays: Sequence[Array]
) -> list[Array]:
    """`function` of the arrays, with XLA left to shard all but the results."""
    shardings = [jax.typeof(array).sharding for array in arrays]
    meshes = [jax.sharding.get_abstract_mesh(), *[each.mesh for each in shardings]]
    mesh = next((each for each in meshes if each.explicit_axes), None)
    if mesh is None:
        return list(function(*varying_alike(arrays)))
    results = [NamedSharding(mesh, each) for each in _inferred(routine, [each.spec for each in shardings])]
    left_to_xla = jax.sharding.auto_axes(
        lambda *arrays: list(function(*varying_alike(arrays))), axes=mesh.explicit_axes, out_sharding=results
    )
    outputs: list[Array] = jax.jit(left_to_xla)(*arrays)
    return outputs


def _inferred(routine: Routine, inputs: Sequence[PartitionSpec]) -> list[PartitionSpec]:
    """An axis is sharded as the first axis is that has its index, and is sharded. Others are whole."""
    known: dict[Tensor, Sequence[Any]] = dict(zip(routine.inputs, inputs, strict=True))
    for statement in routine.statements:
        found: dict[object, Any] = {}
        taken: set[str] = set()
        for load in statement.loads if isinstance(statement, Define) else ():
            for index, length, axes in zip(
                load.subscripts, load.tensor.shape, known.get(load.tensor, ()), strict=False
            ):
                names = {axes} if isinstance(axes, str) else set(axes or ())
                is_whole = isinstance(index, Index) and index in statement.indices and index.extent is length
                if is_whole and names and index not in found and taken.isdisjoint(names):
                    found[index], taken = axes, taken | names
        known[statement.target] = list(map(found.get, statement.indices)) if found else ()
    return [PartitionSpec(*known[tensor]) for tensor in routine.outputs]


def varying_alike(arrays: Sequence[Array]) -> Sequence[Array]:
    """Under `shard_map`, this makes JAX add up the gradients of an input that the devices share."""
    axes = [varying_axes(array) for array in arrays]
    every = frozenset().union(*axes)
    if not every:
        return arrays
    vary = partial(jax.lax.pcast, to="varying") if hasattr(jax.lax, "pcast") else jax.lax.pvary
    return [
        array if own == every else vary(array, tuple(every - own))
        for array, own in zip(arrays, axes, strict=True)
    ]
