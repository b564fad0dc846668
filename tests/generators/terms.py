"""Random right sides.

Every term carries a bound on its magnitude, which keeps each function well inside its domain. Only
fresh inputs decide a comparison or an `argmax`, so rounding never tips one.
"""

import math
import random
from dataclasses import dataclass, field, replace

import numpy as np

INDEX_NAMES = ("i", "j", "k", "l", "m", "p", "q", "r", "t", "u", "i'", "j'")

# Each takes an argument of magnitude at most 1, and stays below its bound.
_ANALYTIC = (
    ("exp({})", 3),
    ("expm1({})", 2),
    ("log(2 + {})", 2),
    ("log1p({}/2)", 1),
    ("log2(2 + {})", 2),
    ("log10(2 + {})", 1),
    ("sqrt(2 + {})", 2),
    ("sin({})", 1.2),
    ("cos({})", 1.6),
    ("tan({})", 1.6),
    ("asin({}/2)", 1),
    ("acos({}/2)", 2.2),
    ("atan({}/2)", 1),
    ("sinh({})", 1.2),
    ("cosh({})", 1.6),
    ("tanh({})", 1.6),
    ("(1/(2 + {}))", 1),
    ("({}^2)", 1),
    ("({}^3)", 1),
    ("((2 + {})^1.5)", 5.2),
    ("(2^{})", 2),
    ("(-{})", 1),
    ("conj({})", 1),
    ("sign(2 + {})", 1),
)
_TO_REAL = (("real({})", 1), ("imag({})", 1), ("abs2({})", 1), ("abs(2 + {})", 3))
_REAL_ONLY = (("abs({})", 1), ("relu({})", 1), ("sigmoid({})", 1), ("softplus({})", 1.4))
_STEPS = (
    "floor(2*{} + 0.3)",
    "ceil(2*{} - 0.3)",
    "sign({} - 0.1)",
    "(({} + 0.1) // 0.7)",
    "(({} + 0.1) % 0.7)",
)


@dataclass(frozen=True)
class Term:
    """Text that can stand as an operand of any operator."""

    text: str
    bound: float = 1
    is_complex: bool = False


@dataclass(frozen=True)
class Array:
    name: str
    shape: tuple[int, ...]
    bound: float = 1
    is_complex: bool = False

    def at(self, subscripts):
        text = f"{self.name}[{','.join(subscripts)}]" if subscripts else self.name
        return Term(text, self.bound, self.is_complex)


@dataclass(frozen=True)
class Scope:
    """The indices in reach, each with the lengths that it covers: one, or any number for `...`."""

    covers: dict[str, tuple[int, ...]]
    claused: frozenset[str] = field(default_factory=frozenset)

    @property
    def named(self):
        return [index for index in self.covers if index != "..."]

    @property
    def points(self):
        return math.prod(self.shape(self.covers))

    def length(self, index):
        return self.covers[index][0]

    def shape(self, indices):
        return tuple(length for index in indices for length in self.covers[index])

    def plus(self, index, length):
        return replace(self, covers=self.covers | {index: (length,)})

    def only(self, indices):
        return replace(self, covers={index: self.covers[index] for index in indices})


def add(left, right, sign="+"):
    return Term(f"({left.text} {sign} {right.text})", left.bound + right.bound, _any_complex(left, right))


def multiply(*factors):
    text = "*".join(factor.text for factor in factors)
    return Term(f"({text})", math.prod(factor.bound for factor in factors), _any_complex(*factors))


def divided(term, divisor):
    divisor = math.ceil(divisor)
    return term if divisor <= 1 else Term(f"({term.text}/{divisor})", term.bound / divisor, term.is_complex)


def real(term):
    return Term(f"real({term.text})", term.bound) if term.is_complex else term


def tamed(term):
    """A term of magnitude at most 1."""
    if term.is_complex or term.bound <= 4:
        return divided(term, term.bound)
    # A sum seldom comes near its bound, and dividing by that would leave too little to measure.
    return Term(f"tanh({divided(term, math.sqrt(term.bound)).text})")


def reducible(reduction, term, count):
    """A body that `reduction` accepts, and a bound on the reduction of `count` such terms."""
    if reduction == "prod":
        return add(Term("1"), divided(term, term.bound * count / 2)), math.exp(2)
    if reduction in ("sum", "mean"):
        return term, term.bound * (count if reduction == "sum" else 1)
    return real(term), term.bound + (math.log(count) if reduction == "logsumexp" else 0)


def _any_complex(*terms):
    return any(term.is_complex for term in terms)


class TermWriter:
    """Writes terms, making up the inputs that they read."""

    def __init__(self, seed, lengths, allow_complex):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.lengths = lengths
        self.most_points = max(lengths[1], 3) ** 4
        self.allow_complex = allow_complex
        self.inputs = {}
        self.readable = {}
        self._names = 0

    def chance(self, probability):
        return self.random.random() < probability

    def name(self, stem):
        self._names += 1
        return f"{stem}{self._names}"

    def length(self):
        return self.random.randint(*self.lengths)

    def unused_index(self, scope):
        return next(
            index for index in INDEX_NAMES if index not in scope.covers and index not in scope.claused
        )

    def some(self, items, least=0, most=None):
        items = list(items)
        most = len(items) if most is None else min(most, len(items))
        return self.random.sample(items, self.random.randint(min(least, most), most))

    # Inputs

    def new_input(self, shape, is_complex=None):
        if is_complex is None:
            is_complex = self.allow_complex and self.chance(0.6)
        real_part, imaginary_part = self.numbers.uniform(-1, 1, (2, *shape))
        values = np.asarray(0.7 * (real_part + 1j * imaginary_part) if is_complex else real_part)
        array = Array(self.name("A" if shape else "a"), tuple(shape), 1, is_complex)
        self.inputs[array.name] = values
        self.readable[array.name] = array
        return array

    def integer(self, value):
        name = self.name("n")
        self.inputs[name] = value
        return f"${name}"

    def index_array(self, scope, index, length, onto=False):
        """A subscript that gathers. With `onto`, it takes every position."""
        positions = self.numbers.integers(length, size=scope.length(index))
        if onto:
            positions[:length] = np.arange(length)
            self.numbers.shuffle(positions)
        name = self.name("I")
        self.inputs[name] = positions.astype(self.random.choice([np.int64, np.int64, np.int32]))
        return f"{name}[{index}]"

    # Subscripts. None narrows a range or leaves its axis, so the scope's lengths stay true.

    def subscript(self, scope, length):
        """A subscript for an axis of this length."""
        choose = self.random.choice
        matching = [index for index in scope.named if scope.length(index) == length]
        if matching and self.chance(0.6):
            return choose(matching)
        if not scope.named or self.chance(0.1):
            position = self.random.randrange(-length, length)
            return self.integer(position) if self.chance(0.3) else str(position)

        index, other = choose(scope.named), choose(scope.named)
        own, others = scope.length(index), scope.length(other)
        moved = choose(
            [f"{index}+1", f"{index}-1", f"2*{index}-1", f"{index}-{other}+1" * (index != other) or index]
        )
        options = [
            lambda: f"mod({moved})",
            lambda: f"clamp({moved})",
            lambda: f"pad({moved})",
            lambda: f"pad({index}-1, 1, {max(0, own - length)})",
            lambda: self.index_array(scope, index, length),
            lambda: f"mod({self.index_array(scope, index, length)}-{other})",
        ]
        fitting = []
        if own < length:
            fitting.append(lambda: f"{index}+{self.random.randint(1, length - own)}")
        if own <= length:
            fitting.append(lambda: f"{self.integer(length)}-1-{index}")
        if 2 * own <= length:
            fitting.append(lambda: f"2*{index}+1")
        if others <= length:
            fitting.append(lambda: f"{self.index_array(scope, index, length - others + 1)}+{other}")
        if index != other and own + others - 1 <= length:
            fitting.append(lambda: f"{index}+{other}")
        if index != other and own * others == length:
            fitting += [lambda: f"({index},{other})"] * 4
        return choose(options + 2 * fitting)()

    def new_axes(self, scope, required=()):
        """Subscripts for an array yet to be made, and its shape. The indices of `required` stand bare."""
        bare = [*required, *self.some((i for i in scope.covers if i not in required), 1 - len(required), 2)]
        axes = [(index, scope.covers[index]) for index in bare]
        if scope.named and self.chance(0.5):
            index, other = self.random.choice(scope.named), self.random.choice(scope.named)
            own, others = scope.length(index), scope.length(other)
            length = self.random.choice([self.length(), own, own + 1, 2 * own, own + others, own * others])
            if math.prod(scope.shape(bare)) * length <= self.most_points:
                axes.append((self.subscript(scope, length), (length,)))
        self.random.shuffle(axes)
        return [subscript for subscript, _ in axes], [length for _, lengths in axes for length in lengths]

    # Terms

    def new_load(self, scope, required=(), is_complex=None):
        subscripts, shape = self.new_axes(scope, required)
        return self.new_input(shape, is_complex).at(subscripts)

    def load(self, scope):
        if not self.readable or self.chance(0.45):
            return self.new_load(scope)
        array = self.random.choice(list(self.readable.values()))
        subscripts = [self.subscript(scope, length) for length in array.shape]
        padded = [place for place, subscript in enumerate(subscripts) if subscript.startswith("pad(")]
        if len(padded) == 1 and self.chance(0.5):
            subscripts[padded[0]] = subscripts[padded[0]][:-1] + ", value=0.5)"
            array = replace(array, bound=max(array.bound, 0.5))
        return array.at(subscripts)

    def leaf(self, scope):
        kind = self.random.choices(
            ["load", "scalar", "constant", "position", "size", "step"], [12, 2, 2, 2, 1, 1]
        )[0]
        if kind == "scalar":
            return self.new_input(()).at([])
        if kind == "constant":
            if self.allow_complex and self.chance(0.5):
                return Term("(0.5 + 0.25*im)", 1, True)
            return Term(self.random.choice(["0.5", "0.75", "(-0.25)", "(pi/4)"]))
        if kind == "position" and scope.named:
            index, other = self.random.choice(scope.named), self.random.choice(scope.named)
            forms = [f"cos({index})", f"(({index} + 1)/{scope.length(index)})", f"({index} % 2)"]
            forms += [f"({index} == {other})", f"({index} <= {other})"]
            return multiply(Term(self.random.choice(forms)), self.load(scope))
        if kind == "size" and (arrays := [array for array in self.readable.values() if array.shape]):
            return Term(f"(1/size({self.random.choice(arrays).name}, {self.random.choice([0, -1])}))")
        if kind == "step":
            return Term(self.random.choice(_STEPS).format(self.new_load(scope, is_complex=False).text), 3)
        return self.load(scope)

    def function_of(self, term):
        term = tamed(term)
        if self.chance(0.7):
            form, bound = self.random.choice(_ANALYTIC)
            return Term(form.format(term.text), bound, term.is_complex)
        form, bound = self.random.choice(_TO_REAL if term.is_complex else _TO_REAL + 3 * _REAL_ONLY)
        return Term(form.format(term.text), bound)

    def condition(self, scope):
        def comparison(scope, required=()):
            load = self.new_load(scope, required, is_complex=False)
            return f"({load.text} {self.random.choice(['<', '<=', '>', '>='])} 0.1)"

        length = self.length()
        if self.chance(0.25) and scope.points * length <= self.most_points:
            index = self.unused_index(scope)
            body = comparison(scope.plus(index, length), [index])
            return f"{self.random.choice(['any', 'all'])}[{index}]{body}"
        if self.chance(0.3):
            return f"({comparison(scope)} {self.random.choice(['&', '|', '& ~'])} {comparison(scope)})"
        if len(scope.named) > 1 and self.chance(0.3):
            first, second = self.random.sample(scope.named, 2)
            return f"({first} {self.random.choice(['==', '!=', '<'])} {second})"
        return comparison(scope)

    def in_place_reduction(self, scope, depth):
        length = self.length()
        hideable = [index for index in scope.named if index not in scope.claused]
        index = self.random.choice(hideable) if hideable and self.chance(0.3) else self.unused_index(scope)
        inner = scope.plus(index, length)
        if scope.points * length > self.most_points:
            return self.leaf(scope)
        reduction = self.random.choice(
            ["sum", "sum", "sum", "prod", "max", "min", "mean", "logsumexp", "argmax", "argmin"]
        )
        if reduction.startswith("arg"):
            body = self.new_load(inner, [index], is_complex=False)
            return Term(f"({reduction}[{index}]({body.text})/{length})")
        combine = self.random.choice([multiply, multiply, add])
        body = combine(self.new_load(inner, [index]), self.term(inner, depth - 1))
        body, bound = reducible(reduction, body, length)
        return Term(f"{reduction}[{index}]({body.text})", bound, body.is_complex)

    def term(self, scope, depth):
        if depth <= 0:
            return self.leaf(scope)
        kinds = {"function": 6, "reduction": 5, "add": 3, "multiply": 3, "where": 2, "other": 4}
        (kind,) = self.random.choices(list(kinds), list(kinds.values()))
        if kind == "function":
            return self.function_of(self.term(scope, depth - 1))
        if kind == "reduction":
            return self.in_place_reduction(scope, depth)
        left, right = self.term(scope, depth - 1), self.term(scope, self.random.randrange(depth))
        if kind == "add":
            return add(left, right, self.random.choice("+-"))
        if kind == "multiply":
            return multiply(left, right)
        if kind == "where":
            text = f"where({self.condition(scope)}, {left.text}, {right.text})"
            return Term(text, max(left.bound, right.bound), _any_complex(left, right))
        left, right = tamed(left), tamed(right)
        if self.chance(0.5):
            form, bound = self.random.choice(
                [("({}/(2 + {}))", 1), ("((2 + {})^{})", 4), ("mul_no_nan({}, {})", 1)]
            )
            return Term(form.format(left.text, right.text), bound, _any_complex(left, right))
        form = self.random.choice(["max({}, {})", "min({}, {})", "atan2({}, 2 + {})"])
        return Term(form.format(real(left).text, real(right).text))
