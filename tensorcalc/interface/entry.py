"""What stands between a caller and the compiler."""

from __future__ import annotations

import re
import reprlib
import traceback
from collections.abc import Mapping, Sequence
from functools import wraps
from typing import Any, cast

import numpy as np

from tensorcalc.errors import CALLERS_NOTE, InternalError, LimitError
from tensorcalc.frameworks.untraced import Function, untraced
from tensorcalc.notation import format_source
from tensorcalc.pipeline import Parsed

_FRAMEWORKS = re.compile(r"(tensorcalc\.frameworks\.)?(torch|jax|autograd|dask|distributed|cupy)")
_LONGEST_REPORT = 4000


def entry_point(function: Function) -> Function:
    """`function`, hidden from `torch.compile`, and with our own errors for a full stack and for a fault."""

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except Exception as error:
            report_if_ours(error, arguments, keywords)
            raise

    return cast("Function", untraced(call))


def report_if_ours(error: Exception, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    """Raise an error that shows the call, unless `error` is deliberate, the system's, or the caller's."""
    if isinstance(error, RecursionError):
        cause = "the program, or a shape in it, is nested too deeply for what is left of the recursion limit"
        advice = "Split it into several calls, or raise it with sys.setrecursionlimit."
        raise LimitError(cause, advice=advice) from None
    *_, (raiser, _) = traceback.walk_tb(error.__traceback__)
    if (
        type(error).__module__ != "builtins"
        or isinstance(error, MemoryError | OSError | ImportError | Warning)
        or CALLERS_NOTE in getattr(error, "__notes__", ())
        or _FRAMEWORKS.match(raiser.f_globals.get("__name__", ""))
    ):
        return
    lines = [
        *map(_described, arguments),
        *[f"{name} = {_described(each)}" for name, each in keywords.items()],
    ]
    call = "\n".join([f"    {line}" for line in "\n".join(lines)[:_LONGEST_REPORT].splitlines()])
    cause = f"This is a fault in tensorcalc, not in your program: {type(error).__name__}: {error}"
    raise InternalError(
        cause, advice=f"Please report it, with this traceback and this call:\n{call}"
    ) from error


def _described(value: Any) -> str:
    """An argument without the contents of its arrays, which may be large or private."""
    value = getattr(value, "_parsed", value)
    if isinstance(value, Parsed):
        return format_source(value.source)
    if isinstance(value, Mapping):
        return "{" + ", ".join([f"{name}: {_described(each)}" for name, each in value.items()]) + "}"
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        strides = f", strides {value.strides}" if isinstance(value, np.ndarray) else ""
        return f"{type(value).__name__} of {value.dtype}, shape {tuple(value.shape)}{strides}"
    return value if isinstance(value, str) else reprlib.repr(value)
