"""Scalar expressions with free indices.

Nodes are immutable and interned: equal nodes are the same object, so comparing and hashing take
constant time even when subtrees are shared. Hashes follow addresses, so never iterate over a *set*
of nodes where the order could reach a result.

The parser makes untyped nodes (`dtype`, `extent` and `shape` are None) with these constructors.
Binding replaces them with typed ones, which every later stage makes through `build`.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from typing import Any, ClassVar, Literal, Self, TypeAlias, cast

import numpy as np

from tensorcalc.forks import INTERNING, cached_property

DType: TypeAlias = np.dtype[Any]
Number: TypeAlias = bool | int | float | complex
BoundaryKind: TypeAlias = Literal["mod", "clamp", "reflect", "pad"]

BOOLEAN: DType = np.dtype(np.bool_)
INTEGER: DType = np.dtype(np.int64)
REAL: DType = np.dtype(np.float64)
COMPLEX: DType = np.dtype(np.complex128)

_Key: TypeAlias = tuple[object, ...]
_interned: dict[_Key, weakref.KeyedRef[_Key, _Interned]] = {}


def _forget(reference: weakref.KeyedRef[_Key, _Interned]) -> None:
    with INTERNING:
        if _interned.get(reference.key) is reference:
            del _interned[reference.key]


class _Interned:
    #: The constructor's arguments that follow `__match_args__`.
    _more_fields: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def _find(cls, key: _Key) -> Self | None:
        reference = _interned.get(key)
        return cast("Self | None", reference and reference())

    @classmethod
    def _make(cls, key: _Key, **fields: object) -> Self:
        node = object.__new__(cls)
        node.__dict__.update(fields)
        with INTERNING:
            winner = cls._find(key)
            if winner is not None:
                return winner
            _interned[key] = weakref.KeyedRef(node, _forget, key)
        return node

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable")

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        # Through the constructor, so that the copy is interned too.
        fields = getattr(self, "__match_args__", ()) + self._more_fields
        return type(self), tuple([getattr(self, name) for name in fields])

    def __repr__(self) -> str:
        shown = (getattr(self, name) for name in getattr(self, "__match_args__", ()))
        return f"{type(self).__name__}({', '.join(map(repr, shown))})"


class Tensor(_Interned):
    """A named array. Once bound, `shape` holds one expression an axis."""

    __match_args__ = ("name",)
    _more_fields = ("shape", "dtype")
    name: str
    shape: tuple[Expression, ...]
    dtype: DType

    def __new__(
        cls, name: str, shape: tuple[Expression, ...] | None = None, dtype: DType | None = None
    ) -> Self:
        key = (cls, name, shape, _code(dtype))
        return cls._find(key) or cls._make(key, name=name, shape=shape, dtype=dtype)

    @cached_property
    def lengths(self) -> tuple[int, ...]:
        """The shape in numbers, once bound to arrays."""
        return tuple([cast("int", cast("Constant", length).value) for length in self.shape])


class Expression(_Interned):
    """A scalar that depends on the indices in `free`, listed in order of first appearance."""

    dtype: DType
    children: tuple[Expression, ...] = ()
    _free: tuple[Index, ...] = ()

    @property
    def free(self) -> tuple[Index, ...]:
        return self._free


class Constant(Expression):
    """A number. `1`, `1.0` and `True` are different constants, and so are `0.0` and `-0.0`."""

    __match_args__ = ("value",)
    _more_fields = ("dtype",)
    value: Number

    def __new__(cls, value: Number, dtype: DType | None = None) -> Self:
        key = (
            cls,
            value if type(value) is int else getattr(value, "source", None) or repr(value),
            _code(dtype),
        )
        return cls._find(key) or cls._make(key, value=value, dtype=dtype)


class Index(Expression):
    """An index; as a value, its position. Once bound it runs over `range(extent)`."""

    __match_args__ = ("name",)
    _more_fields = ("extent",)
    name: str
    extent: Expression
    dtype = INTEGER

    def __new__(cls, name: str, extent: Expression | None = None) -> Self:
        key = (cls, name, extent)
        return cls._find(key) or cls._make(key, name=name, extent=extent)

    @property
    def free(self) -> tuple[Index, ...]:
        return (self,)

    @cached_property
    def length(self) -> int:
        """The extent as a number, once bound to arrays."""
        return cast("int", cast("Constant", self.extent).value)

    @property
    def is_ellipsis(self) -> bool:
        return self.name.startswith("...")


class Size(Expression):
    """The length of an axis."""

    __match_args__ = ("tensor", "axis")
    tensor: Tensor
    axis: int
    dtype = INTEGER

    def __new__(cls, tensor: Tensor, axis: int) -> Self:
        key = (cls, tensor, axis)
        return cls._find(key) or cls._make(key, tensor=tensor, axis=axis)


class Load(Expression):
    """An entry of a tensor; with no subscripts, a scalar.

    A subscript is a `Group`, a `Boundary`, or any integer expression.
    """

    __match_args__ = ("tensor", "subscripts")
    tensor: Tensor
    subscripts: tuple[Expression, ...]

    def __new__(cls, tensor: Tensor, subscripts: tuple[Expression, ...] = ()) -> Self:
        key = (cls, tensor, subscripts)
        return cls._find(key) or cls._make(
            key,
            tensor=tensor,
            subscripts=subscripts,
            children=subscripts,
            dtype=tensor.dtype,
            _free=free_indices(subscripts),
        )


class Call(Expression):
    """A function of the table in `functions`, applied entry by entry.

    `add` and `multiply` take any number of arguments; `a - b` is `add(a, negative(b))`.
    """

    __match_args__ = ("function", "arguments")
    _more_fields = ("dtype",)
    function: str
    arguments: tuple[Expression, ...]

    def __new__(cls, function: str, arguments: tuple[Expression, ...], dtype: DType | None = None) -> Self:
        key = (cls, function, arguments, _code(dtype))
        return cls._find(key) or cls._make(
            key,
            function=function,
            arguments=arguments,
            children=arguments,
            dtype=dtype,
            _free=free_indices(arguments),
        )


class Reduce(Expression):
    """`body` reduced over `indices`, which are local to it and need not occur in it."""

    __match_args__ = ("reduction", "indices", "body")
    reduction: str
    indices: tuple[Index, ...]
    body: Expression

    def __new__(cls, reduction: str, indices: tuple[Index, ...], body: Expression) -> Self:
        key = (cls, reduction, indices, body)
        if found := cls._find(key):
            return found
        local = set(indices)
        return cls._make(
            key,
            reduction=reduction,
            indices=indices,
            body=body,
            children=(body,),
            dtype=INTEGER if reduction in ("argmax", "argmin") else body.dtype,
            _free=tuple([index for index in body.free if index not in local]),
        )


class Group(Expression):
    """The subscript `(i, j)`: one axis made of several, row-major."""

    __match_args__ = ("indices",)
    indices: tuple[Index, ...]
    dtype = INTEGER

    def __new__(cls, indices: tuple[Index, ...]) -> Self:
        key = (cls, indices)
        return cls._find(key) or cls._make(
            key, indices=indices, children=indices, _free=free_indices(indices)
        )


class Boundary(Expression):
    """The subscript `mod(position)`, `clamp(…)`, `reflect(…)` or `pad(position, *margins, value=fill)`.

    `margins` is `(before, after)`, or empty for all but a `pad` with an end. `fill` has no free index; None
    means 0.
    """

    __match_args__ = ("kind", "position", "margins", "fill")
    kind: BoundaryKind
    position: Expression
    margins: tuple[Expression, ...]
    fill: Expression | None
    dtype = INTEGER

    def __new__(
        cls,
        kind: BoundaryKind,
        position: Expression,
        margins: tuple[Expression, ...] = (),
        fill: Expression | None = None,
    ) -> Self:
        key = (cls, kind, position, margins, fill)
        return cls._find(key) or cls._make(
            key,
            kind=kind,
            position=position,
            margins=margins,
            fill=fill,
            children=(position, *margins, *([] if fill is None else [fill])),
            _free=position.free,
        )


def free_indices(expressions: Iterable[Expression]) -> tuple[Index, ...]:
    """The indices that any of `expressions` depends on, in order of first appearance."""
    return tuple({index: None for expression in expressions for index in expression.free})


def _code(dtype: DType | None) -> str | None:
    # NumPy finds float64 equal to None, so a dtype cannot go into a key as it is.
    return None if dtype is None else dtype.str


ELLIPSIS = Index("...")
