"""What stands between a caller and the compiler."""

from __future__ import annotations

from functools import wraps
from typing import Any, cast

from tensorcalc.errors import LimitError
from tensorcalc.interop.tracing import Function, untraced


def entry_point(function: Function) -> Function:
    """`function`, hidden from `torch.compile`, and with our own error for a full stack."""

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except RecursionError:
            pass
        cause = "the program, or a shape in it, is nested too deeply for what is left of the recursion limit"
        raise LimitError(cause, advice="Split it into several calls, or raise it with sys.setrecursionlimit.")

    return cast("Function", untraced(call))
