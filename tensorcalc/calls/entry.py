"""What stands between a caller and the compiler."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from tensorcalc.errors import LimitError

_Function = TypeVar("_Function", bound=Callable[..., Any])


def entry_point(function: _Function) -> _Function:
    """Keep `torch.compile` from tracing the parser and the planner, and turn a full stack into our error."""
    untraced: list[Callable[..., Any]] = []

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if not untraced and "torch._dynamo" in sys.modules:
            untraced.append(sys.modules["torch"].compiler.disable(function))
        try:
            return (untraced[0] if untraced else function)(*arguments, **keywords)
        except RecursionError:
            pass
        cause = (
            "the program, or a shape in it, is nested too deeply for what is left of Python's recursion limit"
        )
        raise LimitError(cause, advice="Split it into several calls, or raise it with sys.setrecursionlimit.")

    return cast("_Function", call)
