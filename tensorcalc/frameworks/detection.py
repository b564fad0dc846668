"""Finds the framework of a call's arrays, without importing any."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from importlib import import_module

import numpy as np

from tensorcalc.errors import InputError
from tensorcalc.forks import LOADING
from tensorcalc.frameworks.array_api import ArrayApi, library_of
from tensorcalc.frameworks.framework import PLAIN, Framework
from tensorcalc.frameworks.sparse import SparseArray

_PLAIN_TYPES = (np.ndarray, np.generic, int, float, complex, list, tuple, str, type(None))
#: The module and the class of a framework's arrays, and our module, whose `framework_for` takes one.
_ADAPTERS = (
    ("torch", "Tensor", "torch.framework"),
    ("torch.fx", "Proxy", "torch.framework"),
    ("jax", "Array", "jax.framework"),
    ("autograd.tracer", "Box", "autograd"),
    ("dask.array", "Array", "dask.framework"),
)


def framework_of(values: Mapping[str, object], found: Framework = PLAIN) -> Framework:
    """The one framework of the values and of `found`. NumPy's arrays and plain numbers go with any."""
    first = "" if found is PLAIN else "an input"
    for name, value in values.items():
        value = value.values if isinstance(value, SparseArray) else value
        own = None if isinstance(value, _PLAIN_TYPES) else _framework_for(value)
        if own is None:
            continue
        joined = found.joined(own) if first else own
        if joined is None:
            cause = "the inputs are in different libraries or on different devices"
            raise InputError(f"{cause}: {first} is {found} and {name} is {own}")
        found, first = joined, first or name
    return found


def _framework_for(value: object) -> Framework | None:
    for module, kind, adapter in _ADAPTERS:
        if isinstance(value, getattr(sys.modules.get(module), kind, ())):
            with LOADING:
                adapted = import_module(f"tensorcalc.frameworks.{adapter}")
            framework: Framework = adapted.framework_for(value)
            return framework
    library = library_of(value)
    return None if library is None else ArrayApi(library)
