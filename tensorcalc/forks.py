"""Keeps a forked child from inheriting a lock that a thread of its parent held, and waiting for ever."""

from __future__ import annotations

# A fork takes locks in the reverse order of their registration, and many imports need the lock of `logging`.
# So that has to register first. Otherwise a fork could hold it while it waits for such an import to end.
import logging  # noqa: F401
import os
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

_Value = TypeVar("_Value")


def _lock_that_forks_wait_for() -> threading.RLock:
    lock = threading.RLock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


# A fork takes these from last to first. Whoever holds the last may need the first, and never the reverse.
INTERNING = _lock_that_forks_wait_for()
#: Held for imports, which lock their module, and for LLVM, which is not thread-safe.
LOADING = _lock_that_forks_wait_for()


class cached_property(Generic[_Value]):
    """That of functools, without the lock that it shares among all instances in Python 3.11."""

    def __init__(self, compute: Callable[[Any], _Value]) -> None:
        self._compute = compute

    def __get__(self, instance: Any, owner: type | None = None) -> _Value:
        value: _Value = vars(instance).setdefault(self._compute.__name__, self._compute(instance))
        return value
