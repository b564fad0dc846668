"""The public face of a parsed program."""

from __future__ import annotations

import weakref
from operator import methodcaller
from typing import Any

from tensorcalc import pipeline
from tensorcalc.errors import InputError
from tensorcalc.interface import requests
from tensorcalc.interface.arguments import free_inputs, inputs_to_bind
from tensorcalc.interface.constants import Fixed, have_equal_constants, with_constants
from tensorcalc.interface.shortcuts import answer
from tensorcalc.notation import format_source
from tensorcalc.pipeline import Parsed
from tensorcalc.views.latex import latex


class Program:
    """A parsed program, as `compile`, `from_julia`, `network` and `derive` return it.

    Call it like `contract`, with the same inputs, options, results and errors, or pass it to any function in
    place of text. It is immutable, and `str()` gives text that parses back to it. A pickle holds that, and
    what is bound.

    Args:
        source: Text in the notation, an einsum string, or a `Program`.

    Raises:
        ParseError: The text is malformed, or has two readings.
        InputError: `source` is neither text nor a `Program`.

    Example:
        >>> import tensorcalc as tc
        >>> dot = tc.compile("s := x[i]*y[i]")
        >>> dot.inputs, dot.outputs
        (('x', 'y'), ('s',))
        >>> print(dot([1, 2], y=[3, 4]))
        11
    """

    __slots__ = ("__weakref__", "_parsed")  # jax.jit refers to its function weakly
    __module__ = "tensorcalc"  # where pickles look for it
    _parsed: Parsed

    def __init__(self, source: str | Program | Parsed, /) -> None:
        object.__setattr__(self, "_parsed", source if isinstance(source, Parsed) else as_parsed(source))

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names of the inputs, in the order in which they are taken by position."""
        return free_inputs(self._parsed)

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of the results."""
        return self._parsed.source.outputs

    def __call__(self, /, *inputs: Any, **keywords: Any) -> Any:
        return evaluated(self, inputs, keywords)

    def bind(self, /, **constants: Any) -> Program:
        """The program with these inputs fixed. It holds copies, and does once what depends only on them.

        Args:
            **constants: The inputs to fix, by name. Later changes to these arrays do not reach the program,
                and no framework's gradient reaches the arrays.

        Returns:
            A `Program` of the inputs that are left. This one is unchanged.

        Raises:
            InputError: A name is not one of `inputs`, or a value is not an array of numbers.

        Example:
            >>> import tensorcalc as tc
            >>> double = tc.compile("y[i] := A[i,j]*x[j]").bind(A=[[2, 0], [0, 2]])
            >>> double.inputs, double([1, 3]).tolist()
            (('x',), [2, 6])
        """
        if not constants:
            return self
        bound = Program(fixed := with_constants(self._parsed, inputs_to_bind(self._parsed, constants)))
        # Its shortcuts refer to it, and would keep its arrays until the collector of cycles came by.
        weakref.finalize(bound, fixed.shortcuts.clear)
        return bound

    def __str__(self) -> str:
        return format_source(self._parsed.source)

    def __repr__(self) -> str:
        names = ", ".join([f"{name}=…" for name in getattr(self._parsed, "constants", ())])
        return f"tensorcalc.compile({str(self)!r})" + f".bind({names})" * bool(names)

    def _repr_latex_(self) -> str:
        return latex(self._parsed.source)

    def __eq__(self, other: object) -> bool:
        if not (isinstance(other, Program) and self._parsed.source == other._parsed.source):
            return False
        return have_equal_constants(self._parsed, other._parsed)

    def __hash__(self) -> int:
        return hash(self._parsed.source)

    def __reduce__(self) -> tuple[Any, ...]:
        if isinstance(self._parsed, Fixed):
            # A pickle then names nothing of ours but `Program` and its method.
            return methodcaller("bind", **self._parsed.copies), (Program(self._parsed.plain),)
        return Program, (str(self),)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a Program is immutable")

    def __delattr__(self, name: str) -> None:
        raise AttributeError("a Program is immutable")


def evaluated(program: Program, inputs: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """It is a function, since `torch.compile` can be given a stand-in for one, and not for a method."""
    return answer(requests.value, program._parsed, inputs, keywords)


def as_parsed(source: object) -> Parsed:
    if isinstance(source, str):
        return pipeline.parsed(source)
    if isinstance(source, Program):
        return source._parsed
    raise InputError(f"the source must be text or a Program, not a {type(source).__name__}")
