"""Tells PyTorch about us, whichever is imported first. A saved graph needs that before any call is made."""

from __future__ import annotations

import sys
from functools import partial
from importlib import import_module

from wrapt import register_post_import_hook

_MODULES = {"torch": "tensorcalc.frameworks.torch.operator", "torch._dynamo": "tensorcalc.interface.dynamo"}


def _load(ours: str, theirs: object) -> None:
    # Someone who passes us only NumPy's arrays may have an older PyTorch.
    if sys.modules["torch"].__version__ >= "2.6":
        import_module(ours)


def register() -> None:
    for theirs, ours in _MODULES.items():
        register_post_import_hook(partial(_load, ours), theirs)
