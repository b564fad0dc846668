"""Random right sides, and the inputs that they read."""

import itertools
import math

import numpy as np

from tests.large import formulas
from tests.large.formulas import Array, Call, Index, Load, Number, Reduce, boundary, call, reduce
from tests.large.generator import inputs
from tests.large.generator.inputs import Input
from tests.large.generator.lengths import Variable, derived

#: The dtypes that one program's inputs are drawn from.
PALETTES = {
    "double": ["f8"],
    "single": ["f4"],
    "complex": ["c16"],
    "single complex": ["c8"],
    "part complex": ["c16", "f8", "c8", "f4"],
    "floats": ["f4", "f4", "f8", "f2"],
    "half": ["f2"],
    "integers": ["i1", "u1", "i2", "u2", "i4", "i8", "?"],
    "bytes": ["u1", "u1", "i1", "?"],
    "masked": ["f4", "f4", "f8", "?", "i1"],
    "everything": ["f8", "f4", "f2", "c8", "i1", "u1", "i4", "i8", "?"],
}
_KINDS = "bifc"
_LOGICAL = (*formulas.COMPARISONS, "&", "|", "~", "any", "all")
_KEEP_INTEGERS = ("+", "-", "*", "^", "//", "%", "negative", "abs", "abs2", "sign", "relu", "sum", "prod")
_SELECT = ("max", "min", "where", "stop_gradient")
_BOUNDED = ("sin", "cos", "tanh", "sigmoid", "sign", "atan", "atan2", "asin", "acos", *_LOGICAL)


def kind(formula):
    """One of "bifc": boolean, integer, real or complex."""
    match formula:
        case Index() | Reduce("argmax" | "argmin"):
            return "i"
        case Number(value):
            return np.asarray(value).dtype.kind
        case Load(array, subscripts):
            return highest(array.kind, "f" if any(getattr(each, "fill", 0) for each in subscripts) else "b")
    name = getattr(formula, "function", None) or getattr(formula, "reduction", "stop_gradient")
    own = highest(*map(kind, formula.children))
    if name in _LOGICAL:
        return "b"
    if name in ("abs", "abs2", "real", "imag") and own == "c":
        return "f"
    return highest(own, "b" if name in _SELECT else "i" if name in _KEEP_INTEGERS else "f")


def highest(*kinds):
    return max(kinds, key=_KINDS.index)


def bound(formula):
    """Roughly the largest magnitude. It only keeps overflow rare: the oracle knows when there is one."""
    bounds = [bound(child) for child in formula.children]
    match formula:
        case Number(value):
            return abs(value)
        case Load(array):
            return array.bound
        case Index() | Reduce("sum" | "argmax" | "argmin"):
            return math.inf
        case Call(function) if function in _BOUNDED and kind(formula) != "c":
            return 1
        case Call("+" | "-"):
            return sum(bounds)
        case Call("*" | "mul_no_nan"):
            return math.prod(max(each, 0.1) for each in bounds)
        case Call("/"):
            return 1 if getattr(formula.children[1], "function", "") == "+" else 2 * bounds[0]
        case Call("exp" | "expm1" | "sinh" | "cosh" | "^" | "abs2"):
            return 10 * bounds[0]
    return max(bounds)


def real(formula):
    return call("real", formula) if kind(formula) == "c" else formula


def tamed(formula, limit=3):
    if bound(formula) <= limit:
        return formula
    return formula / (1 + call("abs", formula)) if kind(formula) == "c" else call("tanh", formula)


class TermWriter:
    def __init__(self, random, palettes):
        self.random = random
        self.palette = [np.dtype(name) for name in PALETTES[random.choice(palettes)]]
        self.has_halves = np.float16 in self.palette
        self.inputs, self.variables = {}, []
        #: The arrays that a right side may read at any subscripts.
        self.readable = []
        self.numbers = itertools.count()
        self.has_plain_layouts = self.chance(0.35)
        self.usual_contents = random.choice(["uniform"] * 5 + ["whole", "whole", "positive", "constant"])

    def chance(self, probability):
        return self.random.random() < probability

    def some(self, items, least, most):
        return self.random.sample(list(items), min(len(items), self.random.randint(least, most)))

    def shuffled(self, items):
        return self.random.sample(list(items), len(items))

    def variable(self, *choices, least=0):
        self.variables.append(Variable(least, choices))
        return self.variables[-1]

    def index(self, length=None, start=0):
        number = next(self.numbers)
        return Index(f"{'ijklmn'[number % 6]}{number // 6 or ''}", length or self.variable(), start)

    def indices(self, count):
        return [self.index() for _ in range(count)]

    # Inputs

    def dtype(self, kinds):
        """One of the palette's of those kinds, if it has any."""
        own = [each for each in self.palette if each.kind.replace("u", "i") in kinds]
        if own:
            return self.random.choice(own)
        is_single = all(each.char in "efF" for each in self.palette)
        return np.dtype(
            {"b": "?", "i": "i8", "f": "f4" if is_single else "f8", "c": "c8" if is_single else "c16"}[
                kinds[0]
            ]
        )

    def layout(self, shape, may_overlap):
        if not shape:
            return self.random.choice(["C", "unaligned", "big-endian"])
        if self.has_plain_layouts or self.chance(0.3):
            return "C"
        return self.random.choice(inputs.LAYOUTS[1:] + inputs.OVERLAPPING * may_overlap)

    def add_input(self, shape, dtype, contents, limit=1, may_overlap=True, **roles):
        own = np.dtype(dtype).kind.replace("u", "i")
        array = Array(
            f"{'x' if roles.get('is_value', True) else 'I'}{len(self.inputs)}", tuple(shape), own, limit
        )
        self.inputs[array.name] = Input(array, dtype, contents, self.layout(shape, may_overlap), **roles)
        return array

    def new_input(self, shape, kinds="fcib", contents=None, limit=1, may_overlap=True):
        dtype = self.dtype(kinds)
        if dtype.kind == "b":
            contents, limit = inputs.whole(0, 1), 1
        elif dtype.kind in "iu" and not contents:
            limit = self.random.choice([3, 3, 3, 100])
            contents = inputs.whole(0 if dtype.kind == "u" else -limit, limit)
        elif not contents:
            contents, limit = {
                "uniform": (inputs.uniform(-1, 1), 1),
                "whole": (inputs.whole(-2, 2), 2),
                "positive": (inputs.uniform(0.5, 1.5), 1.5),
                "constant": (inputs.constant(0.1), 0.1),
            }[self.usual_contents if self.chance(0.85) else "uniform"]
        contents = inputs.as_complex(contents) if dtype.kind == "c" else contents
        if not shape and may_overlap and self.chance(0.45):
            # A scalar of NumPy's, or more often of Python's.
            dtype = dtype.type if self.chance(0.25) else type(dtype.type(0).item())
        return self.add_input(shape, dtype, contents, limit, may_overlap)

    def new_load(self, indices, *arguments, **options):
        return self.new_input([index.length for index in indices], *arguments, **options)[indices]

    def positive_load(self, indices):
        return self.new_load(indices, "f", inputs.uniform(0.5, 1.5), 1.5)

    def scalar(self, length):
        """A Python integer that holds a length."""
        return self.add_input((), int, inputs.length_of(length), is_value=False)[()]

    def range_of(self, length):
        return f"range({self.scalar(length).array.name})"

    def index_array(self, indices, length):
        """A load whose entries are positions along an axis of `length`."""
        length.forbid_zero()
        dtype = np.dtype(self.random.choice(["i8", "i8", "i8", "i4", "u4", "u8", "u1", "i2"]))
        limit = derived(lambda n: min(n, np.iinfo(dtype).max), length)
        contents = inputs.positions(limit, self.random.choice(inputs.SPREADS))
        return self.add_input([index.length for index in indices], dtype, contents, is_value=False)[indices]

    # Loads. They never decide a range: the statement has a plain load for each index.

    def subscript(self, scope, length):
        fitting = [index for index in scope if index.length is length and not index.start]
        if fitting and self.chance(0.8):
            return self.random.choice(fitting)
        length.forbid_zero()
        if not scope or self.chance(0.15):
            return Number(self.random.choice([0, -1]))
        if self.chance(0.35):
            return self.index_array(self.some(scope, 1, 2), length)
        first, *others = self.some(scope, 1, 2)
        position = self.random.choice([first, first, 2 * first, -first])
        position = position + others[0] if others else position
        shift = self.random.choice([-9, -2, -1, 1, 1, 3, 17])
        position = position + shift if shift > 0 else position - (-shift)
        return boundary(self.random.choice(["mod", "clamp", "pad"]), position)

    def load(self, scope):
        if self.readable and self.chance(0.35):
            array = self.random.choice(self.readable)
            return array[[self.subscript(scope, length) for length in array.shape]]
        indices = self.some(scope, 0 if self.chance(0.15) else 1, 3)
        if not indices or self.chance(0.65):
            load = self.new_load(indices)
            self.readable.append(load.array)
            return load
        axes = [(index, index.length) for index in indices[1:]]
        axes.insert(self.random.randint(0, len(axes)), self.awkward_axis(indices[0], scope))
        subscripts, shape = zip(*axes, strict=True)
        return self.new_input(shape)[subscripts]

    def awkward_axis(self, index, scope):
        """A subscript that holds `index`, and the length of an axis that it stays inside."""
        length, other = index.length, self.random.choice(scope)
        match self.random.choice(["shift", "stride", "reverse", "pair", "group", "gather", "gather", "edge"]):
            case "shift":
                return index + 1, derived(lambda n: n + 3, length)
            case "stride":
                step = self.random.choice([2, 3])
                return step * index, derived(lambda n: step * n, length)
            case "reverse":
                return self.scalar(length) - 1 - index, length
            case "pair" if other is not index:
                return index + other, derived(lambda n, m: n + m, length, other.length)
            case "group" if other is not index:
                return formulas.Group((index, other)), derived(lambda n, m: n * m, length, other.length)
            case "gather":
                table = self.variable()
                positions = self.index_array([index], table)
                if other is index or self.chance(0.7):
                    return positions, table
                return positions + other, derived(lambda n, m: n + m, table, other.length)
        length.forbid_zero()
        return boundary(self.random.choice(["mod", "clamp", "pad"]), index - 1), length

    # Terms

    def term(self, scope, depth):
        if not depth:
            return self.leaf(scope)
        writers = {self.function: 5, self.pair: 6, self.choice: 1.5, self.inner_reduction: 1, self.risky: 1}
        (write,) = self.random.choices(list(writers), list(writers.values()))
        return write(scope, depth - 1)

    def leaf(self, scope):
        if scope and self.chance(0.04):
            return self.random.choice(scope)
        return self.new_load([]) if self.chance(0.08) else self.load(scope)

    def function(self, scope, depth):
        return self.function_of(self.term(scope, depth))

    def function_of(self, x):
        choose = self.random.choice
        if kind(x) == "c":
            name = choose(
                ["conj", "conj", "real", "imag", "abs", "abs2", "square", "smooth", "root", "scale"]
            )
        elif kind(x) in "bi" and self.chance(0.8):
            name = choose(["abs", "abs2", "sign", "relu", "square", "modulo", "negative", "double"])
        else:
            plain = ["abs", "abs2", "sign", "relu", "tanh", "tanh", "sigmoid", "softplus", "atan", "negative"]
            name = choose([*plain, *["smooth"] * 4, "root", "root", "square", "scale", "arc", "step", "rare"])
        match name:
            case "smooth":
                return call(choose(["exp", "exp", "expm1", "sin", "cos", "sinh", "cosh"]), tamed(x))
            case "root":
                x = 4.0 + tamed(x, 2)
                return choose(
                    [
                        call(choose(["sqrt", "log", "log1p", "log2", "log10"]), x),
                        x ** choose([-1, 0.5, 1.5, -2]),
                    ]
                )
            case "square":
                return tamed(x, 100) ** choose([2, 2, 2, 3, 4, 9] if bound(x) <= 3 else [2])
            case "scale":
                return choose([0.3, -2.5, 0.5 + 2j if kind(x) == "c" else 2.0]) * x
            case "double":
                return 2 * x
            case "arc":
                return call(choose(["asin", "acos", "tan"]), 0.4 * tamed(x, 2))
            case "modulo":
                return call(choose(["%", "//"]), x, choose([2, 3, 7]))
            case "step":
                return call(choose(["floor", "ceil"]), 2.5 * x)
            case "rare":
                return choose([call("stop_gradient", x), call("%", x, 0.75), call("//", x, 0.75)])
        return call(name, x)

    def pair(self, scope, depth):
        left, right = self.term(scope, depth), self.term(scope, self.random.randint(0, depth))
        match name := self.random.choice(["+", "+", "-", "-", "*", "*", "*", "/", "max", "min", "rare"]):
            case "/":
                return left / (1.5 + call("abs", right))
            case "max" | "min":
                return call(name, real(left), real(right))
            case "rare":
                base = 1.5 + call("abs", tamed(real(right)))
                options = [
                    call("mul_no_nan", left, right),
                    call("atan2", real(left), base),
                    base ** tamed(real(left)),
                ]
                return self.random.choice(options)
        return call(name, left, right)

    def condition(self, scope, depth=0):
        if len(scope) > 1 and self.chance(0.25):
            first, second = self.some(scope, 2, 2)
            return call(self.random.choice(["<=", "<", "==", "!="]), first, second)
        left = real(self.term(scope, depth))
        if kind(left) == "b":
            return left
        right = real(self.load(scope)) if self.chance(0.5) else self.random.choice([0, 0, 1, 0.25])
        test = call(self.random.choice(formulas.COMPARISONS[: 6 if self.chance(0.3) else 4]), left, right)
        if self.chance(0.2):
            return call(self.random.choice("&|"), test, self.condition(scope))
        return call("~", test) if self.chance(0.1) else test

    def choice(self, scope, depth):
        condition, taken = self.condition(scope, self.random.randint(0, depth)), self.term(scope, depth)
        if self.chance(0.25):
            return condition * taken
        return call("where", condition, taken, self.load(scope) if self.chance(0.5) else 0)

    def risky(self, scope, depth):
        """A function at the edge of its domain, once a zero has been put into its argument."""
        indices = self.some(scope, 1, 3)
        x = self.positive_load(indices)
        match self.random.choice(["log", "log", "sqrt", "divide", "guarded", "power"]):
            case "divide":
                return self.term(scope, depth) / x
            case "guarded":
                x = self.new_load(indices, "f")
                return call("where", call(">", x, 0), x * call(self.random.choice(["log", "sqrt"]), x), 0)
            case "power":
                return self.new_load(indices, "f", inputs.whole(0, 2), 2) ** self.new_load(
                    indices, "f", inputs.whole(1, 3)
                )
            case name:
                return call(name, x)

    def inner_reduction(self, scope, depth):
        """Over a new index, or over one that hides an outer one."""
        local = self.random.choice(scope) if scope and self.chance(0.35) else self.index()
        others = self.some([index for index in scope if index is not local], 0, 2)
        reduction = self.reduction()
        return reduce(
            reduction, [local], self.reducible(reduction, self.spanning([local, *others], depth), [local])
        )

    def spanning(self, indices, depth):
        """A term from which the ranges of all of `indices` follow."""
        load = self.new_load(self.shuffled(indices))
        if not depth and self.chance(0.5):
            return load
        return call(self.random.choice("**+-"), load, self.term(indices, max(depth - 1, 0)))

    def reduction(self, excluded=()):
        names = ["sum"] * 7 + [
            "max",
            "max",
            "min",
            "mean",
            "logsumexp",
            "logsumexp",
            "prod",
            "any",
            "all",
            "argmax",
            "argmin",
        ]
        return self.random.choice([name for name in names if name not in excluded])

    def reducible(self, reduction, body, indices):
        """`body`, made fit for the reduction over `indices`."""
        if reduction in ("max", "min", "argmax", "argmin", "logsumexp", "mean"):
            for index in indices if reduction != "logsumexp" else ():
                index.length.forbid_zero()
            return body if reduction == "mean" else real(body)
        if reduction in ("any", "all"):
            rare = self.random.choice([0, 0.9, 0.9999]) * min(bound(body), 3)
            return call(">", real(body), rare if reduction == "any" else -rare)
        if reduction == "prod":
            if kind(body) in "bi":
                return 1 - 2 * call(">", body, 0)
            factor = 1 + tamed(body) / 4096
            return factor * self.new_load(indices, "f", inputs.near_one) if self.chance(0.5) else factor
        return body
