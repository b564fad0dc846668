"""Lengths as formulas in a call's sizes, so that one plan serves many calls.

A `Symbolic` stands wherever an `int` can. Arithmetic on it gives another formula. Anything that needs its
value gets that of the current call, and leaves a guard: `n*m < 16384` is answered, and the answer is noted.
What `by_kind` caches is used again for all sizes that pass its guards. Planning afresh would have taken the
same branches for those, so a plan never depends on which sizes were met first.

So code that knows nothing of this is still right, but `range(n)` or `float(n)` ties its plan to one size.
Estimates should ask for `typical(n)`, which guards only the class of each size.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from functools import lru_cache, wraps
from itertools import count
from typing import Any, TypeAlias, TypeVar, cast

Sizes: TypeAlias = tuple[int, ...]
_Function = TypeVar("_Function", bound=Callable[..., Any])
_Answer = TypeVar("_Answer")

#: Lengths of 0 and 1 change what a statement means, so they are never symbols.
LEAST = 2
_FEW = 4
_ROUND = 128
#: Of one cache: for the same arguments, and in all.
_MOST_VARIANTS = 64
_CAPACITY = 1024


class _Atom(str):
    """A size such as `s[3]`, or a floor quotient, as Python source."""

    parts: tuple[int, ...]  # the size's place, or the dividend and the divisor


#: The coefficient of each product of atoms. The empty product holds the constant.
_Terms: TypeAlias = dict[tuple[_Atom, ...], int]


class Symbolic:
    """A polynomial in the sizes. Equal polynomials have equal `source`."""

    __slots__ = ("least", "source", "terms")

    def __init__(self, terms: _Terms) -> None:
        self.terms = terms
        self.source = "+".join(["*".join((str(terms[atoms]), *atoms)) for atoms in sorted(terms)])
        #: What it is sure to reach, whatever the sizes.
        self.least = _least(terms)

    def __add__(self, other: Any) -> Any:
        return _sum(self, other, 1) if type(other) in _WHOLE else int(self) + other

    def __sub__(self, other: Any) -> Any:
        return _sum(self, other, -1) if type(other) in _WHOLE else int(self) - other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __neg__(self) -> Any:
        return _product(self, -1)

    def __mul__(self, other: Any) -> Any:
        return _product(self, other) if type(other) in _WHOLE else int(self) * other

    __radd__, __rmul__ = __add__, __mul__

    def __floordiv__(self, other: Any) -> Any:
        return _quotient(self, other) if type(other) in _WHOLE else int(self) // other

    def __rfloordiv__(self, other: Any) -> Any:
        return _quotient(other, self) if type(other) in _WHOLE else other // int(self)

    def __mod__(self, other: Any) -> Any:
        return self - self // other * other

    def __rmod__(self, other: Any) -> Any:
        return other - other // self * self

    def __truediv__(self, other: Any) -> Any:
        return int(self) / other

    def __rtruediv__(self, other: Any) -> Any:
        return other / int(self)

    def __pow__(self, other: Any) -> Any:
        return int(self) ** other

    def __abs__(self) -> Any:
        return self if self >= 0 else -self

    def __ge__(self, other: Any) -> bool:
        return _is_at_least(self, other)

    def __gt__(self, other: Any) -> bool:
        return not self <= other

    def __le__(self, other: Any) -> bool:
        return _is_at_least(-self, -other)

    def __lt__(self, other: Any) -> bool:
        return not self >= other

    def __eq__(self, other: Any) -> bool:
        if type(other) not in _WHOLE:
            return isinstance(other, float | complex) and bool(int(self) == other)
        difference = _sum(self, other, -1)
        if type(difference) is not Symbolic or difference.least > 0 or _product(difference, -1).least > 0:
            return type(difference) is int and not difference
        sizes = _current.get()
        is_equal = not sizes.value(difference)
        sizes.guards[f"{difference.source} {'==' if is_equal else '!='} 0"] = None
        return is_equal

    def __hash__(self) -> int:
        return hash(self.source)

    def __bool__(self) -> bool:
        return self != 0

    def __index__(self) -> int:
        value = _current.get().value(self)
        _current.get().guards[f"{self.source} == {value}"] = None
        return value

    def __repr__(self) -> str:
        """The present value, for messages. It leaves no guard."""
        return str(_current.get().value(self)) if _current.get().sizes else self.source

    def __format__(self, specification: str) -> str:
        return format(_current.get().value(self), specification)

    @property
    def real(self) -> Any:
        return self


def _least(terms: _Terms) -> float:
    if any([len(atom.parts) > 1 for atoms in terms for atom in atoms]):
        return -math.inf
    spare = dict(terms)
    for atoms, coefficient in terms.items():
        if coefficient < 0 and atoms:
            # A multiple of the term may outweigh it, as `n*m` does `n`.
            for larger, own in spare.items():
                extra = len(larger) - len(atoms)
                if own > 0 < extra and own * LEAST**extra >= -coefficient and _divides(atoms, larger):
                    spare[larger], spare[atoms] = 0, own * LEAST**extra + coefficient
                    break
            else:
                return -math.inf
    return sum([coefficient * LEAST ** len(atoms) for atoms, coefficient in spare.items()])


def _divides(factors: tuple[_Atom, ...], atoms: tuple[_Atom, ...]) -> bool:
    return all([atoms.count(each) >= factors.count(each) for each in factors])


_WHOLE = (int, bool, Symbolic)


def _terms(number: Any) -> _Terms:
    return number.terms if type(number) is Symbolic else {(): int(number)}


def _polynomial(terms: Iterable[tuple[tuple[_Atom, ...], int]]) -> Any:
    collected: _Terms = {}
    for atoms, coefficient in terms:
        collected[atoms] = collected.get(atoms, 0) + coefficient
    collected = {atoms: coefficient for atoms, coefficient in collected.items() if coefficient}
    return Symbolic(collected) if any(collected) else collected.get((), 0)


def _remembered(function: _Function) -> _Function:
    """Planning repeats its arithmetic. The keys are sources, since comparing formulas would leave guards."""
    known: dict[Hashable, Any] = {}

    def remembering(one: Any, two: Any, *rest: int) -> Any:
        key = (getattr(one, "source", one), getattr(two, "source", two), rest)
        if (result := known.get(key)) is None:
            if len(known) > 2**14:
                known.clear()
            result = known[key] = function(one, two, *rest)
        return result

    return cast("_Function", remembering)


@_remembered
def _sum(one: Any, two: Any, sign: int) -> Any:
    return _polynomial([*_terms(one).items(), *[(atoms, sign * n) for atoms, n in _terms(two).items()]])


@_remembered
def _product(one: Any, two: Any) -> Any:
    pairs = [(first, second) for first in _terms(one).items() for second in _terms(two).items()]
    return _polynomial([(tuple(sorted(a + b)), m * n) for (a, m), (b, n) in pairs])


@_remembered
def _quotient(dividend: Any, divisor: Any) -> Any:
    (factors, scale), *others = _terms(divisor).items()
    exact = []
    for atoms, coefficient in _terms(dividend).items():
        if others or coefficient % scale or not _divides(factors, atoms):
            return _symbol(f"(({source(dividend)})//({source(divisor)}))", dividend, divisor)
        remaining = list(atoms)
        for factor in factors:
            remaining.remove(factor)
        exact.append((tuple(remaining), coefficient // scale))
    return _polynomial(exact)


def _symbol(text: str, *parts: int) -> Any:
    atom = _Atom(text)
    atom.parts = parts
    return Symbolic({(atom,): 1})


@lru_cache(maxsize=1024)
def symbol(place: int) -> int:
    """The size at this place among those of the call. It is typed as an int, since it serves as one."""
    return cast("int", _symbol(f"s[{place}]", place))


def source(number: int) -> str:
    """Python source for the number, in terms of the sizes `s`."""
    return str(getattr(number, "source", number))


def is_symbolic(number: object) -> bool:
    return type(number) is Symbolic


def same(one: int, two: int) -> bool:
    """Whether the two are equal at all sizes. For a short cut that is not worth a guard."""
    return source(one) == source(two)


def _is_at_least(number: Any, bound: Any) -> bool:
    if type(bound) not in _WHOLE:
        if math.isinf(bound):
            return bool(bound < 0)
        bound = math.ceil(bound)
    difference = _sum(number, bound, -1)
    if type(difference) is not Symbolic:
        return bool(difference >= 0)
    if difference.least >= 0 or _product(difference, -1).least > 0:
        return bool(difference.least >= 0)
    sizes = _current.get()
    holds = sizes.value(difference) >= 0
    sizes.guards[f"{difference.source} {'>=' if holds else '<'} 0"] = None
    return bool(holds)


class at_sizes:
    """Inside `with at_sizes(…)`, symbols have these values."""

    __slots__ = ("_token", "_values", "guards", "sizes")

    def __init__(self, sizes: Sizes) -> None:
        self.sizes = sizes
        #: Conditions in Python source, or a function with its arguments' sources and its answer.
        self.guards: dict[str | tuple[Callable[..., Hashable], str, Hashable], None] = {}
        self._values: dict[str, int] = {}

    def __enter__(self) -> None:
        self._token = _current.set(self)

    def __exit__(self, *details: object) -> None:
        _current.reset(self._token)

    def value(self, number: Any) -> int:
        if type(number) is not Symbolic:
            return cast("int", number)
        if (value := self._values.get(number.source)) is None:
            value = self._values[number.source] = _evaluated(number, self.sizes.__getitem__)
        return value


_current: ContextVar[at_sizes] = ContextVar("tensorcalc sizes", default=at_sizes(()))  # noqa: B039


def _evaluated(number: Any, size: Callable[[int], int]) -> int:
    def of_atom(atom: _Atom) -> int:
        if len(atom.parts) == 1:
            return size(atom.parts[0])
        dividend, divisor = (_evaluated(part, size) for part in atom.parts)
        return dividend // (divisor if is_symbolic(divisor) else divisor or 1)

    return sum([n * math.prod(map(of_atom, atoms)) for atoms, n in _terms(number).items()])


def substituted(number: int, values: Mapping[int, int]) -> int:
    """The number with the sizes at these places replaced."""
    return _evaluated(number, lambda place: values.get(place, symbol(place))) if values else number


def solved(equations: Iterable[tuple[int, int]]) -> dict[int, int]:
    """Formulas for the sizes that these equations determine, by their places, in terms of the other sizes."""
    values: dict[int, int] = {}
    for equation in equations:
        one, two = (substituted(side, values) for side in equation)
        for size, other in ((two, one), (one, two)):
            (atoms, coefficient), *rest = _terms(size).items()
            is_lone = not rest and coefficient == len(atoms) == 1 and len(atoms[0].parts) == 1
            if is_lone and atoms[0] not in source(other):
                new = {atoms[0].parts[0]: other}
                values = {place: substituted(value, new) for place, value in values.items()} | new
                break
    return values


def current_sizes() -> Sizes:
    return _current.get().sizes


def present(number: int) -> int:
    """The value in this call. It leaves no guard, so it must not reach anything that is cached by kind."""
    return _current.get().value(number)


def typical(number: int) -> int:
    """The value at sizes that stand for the classes of the call's: good for an estimate, and no more.

    Each size up to 4 is a class, and beyond that a class reaches from one power of two to the next.
    """
    if not is_symbolic(number):
        return number
    sizes = _current.get()
    key = f"~{source(number)}"
    if key not in sizes._values:

        def stand_in(place: int) -> int:
            size = sizes.sizes[place]
            if size <= _FEW:
                sizes.guards[f"s[{place}] == {size}"] = None
                return size
            least = 1 << size.bit_length() - 1
            sizes.guards[f"{max(least, _FEW + 1)} <= s[{place}] < {2 * least}"] = None
            if size < _ROUND:
                return least * 3 // 2
            # Rows of a round length compete for the same sets of the cache, and so are a class of their own.
            sizes.guards[f"s[{place}] % {_ROUND} {'>' if size % _ROUND else '=='} 0"] = None
            return least * 3 // 2 + 8 if size % _ROUND else least

        sizes._values[key] = _evaluated(number, stand_in)
    return sizes._values[key]


def regardless(number: int) -> int:
    """The value if every size were a few. It leaves no guard, and suits a choice that hardly matters."""
    return _evaluated(number, lambda place: _FEW) if is_symbolic(number) else number


def decided(choose: Callable[[Sizes], _Answer], numbers: Sequence[int]) -> _Answer:
    """`choose(numbers)`, which is asked again for new sizes. A plan is shared while the answer stays."""
    sizes = _current.get()
    answer = choose(tuple(map(sizes.value, numbers)))
    if any(map(is_symbolic, numbers)):
        sizes.guards[choose, f"({','.join(map(source, numbers))},)", answer] = None
    return answer


def evaluator(numbers: Iterable[int]) -> Callable[[Sizes], tuple[int, ...]]:
    """A fast function from the sizes to the values of `numbers`."""
    return _compiled(f"({''.join([f'{source(number)},' for number in numbers])})", {})


def _compiled(expression: str, names: dict[str, object]) -> Callable[[Sizes], Any]:
    # The source is made of whole numbers and of names from this file. No text of the user's is in it.
    return cast("Callable[[Sizes], Any]", eval(f"lambda s: {expression.replace('+1*', '+')}", names))


class _Variant:
    """A cached result, and the guards under which it was made."""

    __slots__ = ("guards", "holds", "result")

    def __init__(self, guards: dict[Any, None], result: object) -> None:
        self.guards, self.result = guards, result
        self.holds: Callable[[Sizes], bool] = self._first_check

    def _first_check(self, sizes: Sizes) -> bool:
        names: dict[str, object] = {}
        conditions = [guard for guard in self.guards if isinstance(guard, str)]
        for number, (choose, arguments, answer) in enumerate(
            [g for g in self.guards if not isinstance(g, str)]
        ):
            names |= {f"choose{number}": choose, f"answer{number}": answer}
            conditions.append(f"choose{number}({arguments}) == answer{number}")
        self.holds = _compiled(" and ".join(conditions) or "True", names)
        return bool(self.holds(sizes))


def _trim(cache: dict[Hashable, list[_Variant]]) -> None:
    total = 0
    for arguments, variants in reversed(cache.copy().items()):
        total += len(variants)
        if total > _CAPACITY:
            cache.pop(arguments, None)


def by_kind(function: _Function) -> _Function:
    """Cache `function` by its arguments, and by all that it asked about the current sizes."""

    cache: dict[Hashable, list[_Variant]] = {}
    added = count()

    @wraps(function)
    def cached(*arguments: Hashable) -> Any:
        outer, known = _current.get(), cache.pop(arguments, [])
        if known:
            cache[arguments] = known  # now the most recently used
        for variant in known:
            if not variant.guards or variant.holds(outer.sizes):
                break
        else:
            inner = at_sizes(outer.sizes)
            with inner:
                result = function(*arguments)
            variant = _Variant(inner.guards, result)
            cache[arguments] = [variant, *known[: _MOST_VARIANTS - 1]]
            if next(added) % _MOST_VARIANTS == 0:
                _trim(cache)
        if outer.sizes:
            outer.guards.update(variant.guards)
        return variant.result

    cached.cache_clear = cache.clear  # type: ignore[attr-defined]
    return cast("_Function", cached)
