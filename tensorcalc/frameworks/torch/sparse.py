"""PyTorch's sparse tensors. Their values stay tensors, so gradients flow through them."""

from __future__ import annotations

from functools import partial

import numpy as np
import torch

from tensorcalc.errors import InputError
from tensorcalc.frameworks.sparse import SparseArray, compressed, listed
from tensorcalc.frameworks.torch.internals import unjoined_positions
from tensorcalc.planning.target import Array

#: Each call of `crow_indices` gives a new object. The latest that was equal stands for it, and has its rows.
_latest_starts: list[Array] = []
_MOST_KEPT = 4


def entries_of_tensor(name: str, tensor: torch.Tensor) -> SparseArray:
    try:
        return _entries(name, tensor)
    except (RuntimeError, BufferError) as error:
        advice = "Under `torch.func`, bind it to the program beforehand. For `torch.export`, use to_dense()."
        raise InputError(
            f"{name} is a sparse tensor whose positions cannot be read", advice=advice
        ) from error


def _entries(name: str, tensor: torch.Tensor) -> SparseArray:
    if tensor.dense_dim() or not tensor.ndim:
        raise InputError(f"{name} is a sparse tensor with dense axes, or with none", advice="Use to_dense().")
    blocks = (
        tuple(tensor.values().shape[-2:]) if tensor.layout in (torch.sparse_bsr, torch.sparse_bsc) else None
    )
    rebuild = partial(_rebuilt, tensor.layout, blocks)
    if tensor.layout != torch.sparse_coo:
        major = int(tensor.layout in (torch.sparse_csc, torch.sparse_bsc))
        parts = (
            (tensor.row_indices(), tensor.ccol_indices())
            if major
            else (tensor.col_indices(), tensor.crow_indices())
        )
        minor, starts = (np.from_dlpack(each.cpu()) for each in parts)
        shape = np.floor_divide(tensor.shape[-2:], blocks or 1).tolist()
        if tensor.ndim == 2 and not blocks:
            return compressed(name, shape, tensor.values(), minor, _as_before(starts), major, rebuild)
        for member in np.ndindex(starts.shape[:-1]):  # PyTorch would trust these while it converts them
            compressed(name, shape, minor[member], minor[member], starts[member], major, None)
        tensor = tensor.to_sparse_coo()
    if not tensor.is_coalesced():
        positions = np.from_dlpack(unjoined_positions(tensor).cpu())
        listed(name, tensor.shape, positions[0], positions, None)
        tensor = tensor.coalesce()
    return listed(name, tensor.shape, tensor.values(), np.from_dlpack(tensor.indices().cpu()), rebuild)


def _as_before(starts: Array) -> Array:
    for known in _latest_starts:
        if known.dtype == starts.dtype and np.array_equal(known, starts):
            return known
    _latest_starts[:] = [own := starts.copy(), *_latest_starts[: _MOST_KEPT - 1]]
    return own


def _rebuilt(
    layout: torch.layout, blocks: tuple[int, ...] | None, entries: SparseArray, values: Array
) -> torch.Tensor:
    positions = torch.as_tensor(np.stack(entries.positions), device=values.device)
    if entries.major is not None and not values.requires_grad:
        starts = torch.tensor(entries.coordinates[entries.major][len(values) :], device=values.device)
        return torch.sparse_compressed_tensor(
            starts, positions[1 - entries.major], values, entries.shape, layout=layout, check_invariants=False
        )
    # Only this constructor passes gradients on to the values in every release.
    own = torch.sparse_coo_tensor(positions, values, entries.shape, check_invariants=False).coalesce()
    # PyTorch cannot compress a batch.
    return (
        own if layout == torch.sparse_coo or own.ndim > 2 else own.to_sparse(layout=layout, blocksize=blocks)
    )
