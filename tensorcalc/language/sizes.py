"""Lengths as formulas in a call's sizes, so that one plan serves many calls.

A `Symbolic` stands wherever an `int` can. Arithmetic on it gives another formula. Anything that needs its
value gets that of the current call, and leaves a guard: `n*m < 16384` is answered, and the answer is noted.
kinds.py uses a plan again for all sizes that pass its guards.

So code that knows nothing of this is still right, but `range(n)` or `float(n)` ties its plan to one size.
Estimates should ask for `typical(n)`, which guards only the class of each size.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, TypeAlias, TypeVar, cast

Sizes: TypeAlias = tuple[int, ...]
_Answer = TypeVar("_Answer")

#: Lengths of 0 and 1 change what a statement means, so they are never symbols.
LEAST = 2
_FEW = 8
_ROUND = 128


class _Atom(str):
    """A size such as `s3_`, or a floor quotient, as Python source."""

    parts: tuple[int, ...]  # the size's place, or the dividend and the divisor


#: The coefficient of each product of atoms. The empty product holds the constant.
_Terms: TypeAlias = dict[tuple[_Atom, ...], int]


class Symbolic:
    """A polynomial in the sizes. Equal polynomials have equal `source`."""

    __slots__ = ("constant", "greatest", "least", "source", "terms", "varying")

    def __init__(self, terms: _Terms) -> None:
        self.terms, self.constant = terms, terms.get((), 0)
        products = [(terms[atoms], "*".join(atoms)) for atoms in sorted(terms) if atoms]
        #: The source of all but the constant, and of the whole.
        self.varying = "+".join([text if scale == 1 else f"{scale}*{text}" for scale, text in products])
        self.source = f"{self.varying}{self.constant:+}" if self.constant else self.varying
        #: Its bounds, whatever the sizes.
        self.least, self.greatest = -math.inf, math.inf
        if "//" not in self.source:
            self.least, self.greatest = _least(terms), -_least({atoms: -n for atoms, n in terms.items()})

    def __add__(self, other: Any) -> Any:
        return _remembered(_sum, self, other) if type(other) in _WHOLE else int(self) + other

    def __mul__(self, other: Any) -> Any:
        return _remembered(_product, self, other) if type(other) in _WHOLE else int(self) * other

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Any:
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __floordiv__(self, other: Any) -> Any:
        return _remembered(_quotient, self, other) if type(other) in _WHOLE else int(self) // other

    def __rfloordiv__(self, other: Any) -> Any:
        return _remembered(_quotient, other, self) if type(other) in _WHOLE else other // int(self)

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
        if type(other) is Symbolic:
            return bool(self - other >= 0)
        if other <= self.least or other > self.greatest or other == math.inf:
            return bool(other <= self.least)
        sizes, bound = _current.get(), math.ceil(other)
        holds = sizes.value(self) >= bound
        sizes.bound(
            self.varying,
            *((bound - self.constant, math.inf) if holds else (-math.inf, bound - self.constant - 1)),
        )
        return bool(holds)

    def __gt__(self, other: Any) -> bool:
        return self.__ge__(other + 1 if type(other) in _WHOLE or math.isinf(other) else math.floor(other) + 1)

    def __le__(self, other: Any) -> bool:
        return not self > other

    def __lt__(self, other: Any) -> bool:
        return not self >= other

    def __eq__(self, other: Any) -> bool:
        if type(other) is Symbolic:
            return bool(self - other == 0)
        if type(other) not in _WHOLE:
            return isinstance(other, float | complex) and bool(int(self) == other)
        if not self.least <= other <= self.greatest:
            return False
        if (sizes := _current.get()).value(self) == other:
            return bool(int(self) == other)
        sizes.conditions[f"{self.source} != {other}"] = None
        return False

    def __hash__(self) -> int:
        return hash(self.source)

    def __bool__(self) -> bool:
        return self != 0

    def __index__(self) -> int:
        value = (sizes := _current.get()).value(self)
        sizes.bound(self.varying, value - self.constant, value - self.constant)
        return value

    def __repr__(self) -> str:
        """The present value, for messages. It leaves no guard."""
        return str(present(cast("int", self))) if current_sizes() else self.source

    def __format__(self, form: str) -> str:
        return format(present(cast("int", self)), form) if form else repr(self)

    @property
    def real(self) -> Any:
        return self


_WHOLE = (int, bool, Symbolic)


def _least(terms: _Terms) -> float:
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
    return cast("int", sum([coefficient * LEAST ** len(atoms) for atoms, coefficient in spare.items()]))


def _divides(factors: tuple[_Atom, ...], atoms: tuple[_Atom, ...]) -> bool:
    return all([atoms.count(each) >= factors.count(each) for each in factors])


def _terms(number: Any) -> _Terms:
    return number.terms if type(number) is Symbolic else {(): int(number)}


def _polynomial(terms: Iterable[tuple[tuple[_Atom, ...], int]]) -> Any:
    collected: _Terms = {}
    for atoms, coefficient in terms:
        collected[atoms] = collected.get(atoms, 0) + coefficient
    collected = {atoms: coefficient for atoms, coefficient in collected.items() if coefficient}
    return Symbolic(collected) if any(collected) else collected.get((), 0)


_results: dict[Hashable, Any] = {}


def _remembered(operation: Callable[[Any, Any], Any], one: Any, two: Any) -> Any:
    """Planning repeats its arithmetic. The keys are sources, since comparing formulas would leave guards."""
    key = (
        operation,
        one.source if type(one) is Symbolic else one,
        two.source if type(two) is Symbolic else two,
    )
    if (result := _results.get(key)) is None:
        if len(_results) > 2**14:
            _results.clear()
        result = _results[key] = operation(one, two)
    return result


def _sum(one: Any, two: Any) -> Any:
    return _polynomial([*_terms(one).items(), *_terms(two).items()])


def _product(one: Any, two: Any) -> Any:
    pairs = [(first, second) for first in _terms(one).items() for second in _terms(two).items()]
    return _polynomial([(tuple(sorted(a + b)), m * n) for (a, m), (b, n) in pairs])


def _quotient(dividend: Any, divisor: Any) -> Any:
    (factors, scale), *others = _terms(divisor).items()
    exact = []
    for atoms, coefficient in _terms(dividend).items():
        if others or coefficient % scale or not _divides(factors, atoms):
            # Guards are checked in no set order, so this may be met at sizes where the divisor is 0.
            below = f"{source(divisor)} or 1" if is_symbolic(divisor) else divisor
            return _symbol(f"(({source(dividend)})//({below}))", dividend, divisor)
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
    return cast("int", _symbol(f"s{place}_", place))


def source(number: Any) -> str:
    """Python source for the number, in terms of the sizes `s0_`, `s1_` and so on."""
    return number.source if type(number) is Symbolic else str(number)


def is_symbolic(number: object) -> bool:
    return type(number) is Symbolic


def same(one: int, two: int) -> bool:
    """Whether the two are equal at all sizes. For a short cut that is not worth a guard."""
    return source(one) == source(two)


class at_sizes:
    """Inside `with at_sizes(…)`, symbols have these values, and what is asked about them is noted here."""

    __slots__ = ("_token", "choices", "conditions", "is_cached", "ranges", "sizes", "values")

    def __init__(self, sizes: Sizes, is_cached: bool = False) -> None:
        self.sizes, self.is_cached = sizes, is_cached
        self.values: dict[str, int] = {}
        #: The guards: the least and the greatest value of formulas, other conditions in Python source, and
        #: the answer that each function has to give for the tuple in that source.
        self.ranges: dict[str, tuple[float, float]] = {}
        self.conditions: dict[str, None] = {}
        self.choices: dict[tuple[Callable[[Sizes], object], str], object] = {}

    def __enter__(self) -> None:
        self._token = _current.set(self)

    def __exit__(self, *details: object) -> None:
        _current.reset(self._token)

    def value(self, number: Any) -> int:
        if type(number) is not Symbolic:
            return cast("int", number)
        if (value := self.values.get(number.source)) is None:
            value = self.values[number.source] = _evaluated(number, self.sizes.__getitem__)
        return value

    def bound(self, formula: str, least: float, greatest: float) -> None:
        old = self.ranges.get(formula)
        self.ranges[formula] = (max(least, old[0]), min(greatest, old[1])) if old else (least, greatest)


_current: ContextVar[at_sizes] = ContextVar("tensorcalc sizes", default=at_sizes(()))  # noqa: B039
current = _current.get


def current_sizes() -> Sizes:
    return _current.get().sizes


def _evaluated(number: Any, size: Callable[[int], int]) -> int:
    result = 0
    for atoms, term in _terms(number).items():
        for atom in atoms:
            if len(atom.parts) == 1:
                term *= size(atom.parts[0])
            else:
                dividend, divisor = (_evaluated(part, size) for part in atom.parts)
                term *= dividend // (divisor if is_symbolic(divisor) else divisor or 1)
        result += term
    return result


def total(numbers: Iterable[int]) -> int:
    """Like `sum`, which would make a formula for each partial sum."""
    return cast("int", _polynomial([term for number in numbers for term in _terms(number).items()]))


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


def present(number: int) -> int:
    """The value in this call. It leaves no guard, so it must not reach anything that is cached by kind."""
    return _current.get().value(number)


def typical(number: int) -> int:
    """The value at sizes that stand for the classes of the call's: good for an estimate, and no more.

    Each size up to 8 is a class, and beyond that a class reaches from one power of two to the next.
    """
    if not is_symbolic(number):
        return number
    values, key = _current.get().values, f"~{source(number)}"
    if key not in values:
        values[key] = _evaluated(number, _stand_in)
    return values[key]


def _stand_in(place: int) -> int:
    sizes, name = _current.get(), source(symbol(place))
    size = sizes.sizes[place]
    if size <= _FEW:
        return int(symbol(place))
    least = 1 << size.bit_length() - 1
    sizes.bound(name, max(least, _FEW + 1), 2 * least - 1)
    if size < _ROUND // 2:
        return least * 3 // 2
    # Rows of a round length fill wide tiles and compete for sets of the cache, so they are a class apart.
    unit = min(least, _ROUND)
    sizes.conditions[f"{name} % {unit} {'>' if size % unit else '=='} 0"] = None
    return least * 3 // 2 + 8 * (size > _ROUND) if size % unit else least


def regardless(number: int) -> int:
    """The value if every size were 4. It leaves no guard, and suits a choice that hardly matters."""
    return _evaluated(number, lambda place: 4)


def decided(choose: Callable[[Sizes], _Answer], numbers: Sequence[int]) -> _Answer:
    """`choose(numbers)`, which is asked again for new sizes. A plan is shared while the answer stays."""
    sizes = _current.get()
    answer = choose(tuple(map(sizes.value, numbers)))
    if any(map(is_symbolic, numbers)):
        sizes.choices[choose, f"({','.join(map(source, numbers))},)"] = answer
    return answer
