"""All that we use of PyTorch beyond its public interface. The tests fail if one of these changes."""

from __future__ import annotations

import ctypes
import os
from functools import cache
from typing import Any

import torch

#: Inside it, an operator skips its kernel for autograd. `register_autograd` would do that for us, but its
#: kernel drops the tangents of forward mode without a word.
below_autograd = torch._C._AutoDispatchBelowAutograd

_PROCESS = os.getpid()


def example_of(length: Any) -> int | None:
    """The value of a symbolic length in the example that is traced, without a guard. None if it has none."""
    return length.node.hint if isinstance(length, torch.SymInt) else length  # type: ignore[no-any-return]


def root_of(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor that it is a view of, or else itself."""
    return tensor if tensor._base is None else tensor._base


def unjoined_positions(tensor: torch.Tensor) -> torch.Tensor:
    """Of a sparse tensor that is not coalesced. Coalescing could take a bad position for a good one."""
    return tensor._indices()


def team() -> int:
    """The address of the function that runs another on PyTorch's threads. A forked child has none."""
    return _openmp() if os.getpid() == _PROCESS else 0


@cache
def _openmp() -> int:
    function = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
    return (function and ctypes.cast(function, ctypes.c_void_p).value) or 0
