"""Programs as trees, and their text. Lengths are symbolic, so that one text runs at many sizes."""

from dataclasses import dataclass

node = dataclass(frozen=True, eq=False)

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_PRECEDENCE = dict.fromkeys([*COMPARISONS, "&", "|"], 0) | {"+": 1, "-": 1, "*": 2, "/": 2, "//": 2, "%": 2}
_PREFIXES = {"sum": "+", "prod": "*", "all": "&", "any": "|"}


class Formula:
    children = ()

    def __add__(self, other):
        return call("+", self, other)

    def __radd__(self, other):
        return call("+", other, self)

    def __sub__(self, other):
        return call("-", self, other)

    def __rsub__(self, other):
        return call("-", other, self)

    def __mul__(self, other):
        return call("*", self, other)

    def __rmul__(self, other):
        return call("*", other, self)

    def __truediv__(self, other):
        return call("/", self, other)

    def __pow__(self, other):
        return call("^", self, other)

    def __neg__(self):
        return call("negative", self)


@node
class Array:
    """An input or a result. `kind` is one of "bifc", and `bound` a rough limit on its entries."""

    name: str
    shape: tuple
    kind: str = "f"
    bound: float = 1

    def __getitem__(self, subscripts):
        subscripts = subscripts if isinstance(subscripts, tuple | list) else (subscripts,)
        return Load(self, tuple(map(_as_formula, subscripts)))


@node
class Index(Formula):
    """It runs over `length` positions from `start`. The text leaves that for the package to infer."""

    name: str
    length: object
    start: int = 0


@node
class Number(Formula):
    value: object


@node
class Load(Formula):
    array: Array
    children: tuple


@node
class Call(Formula):
    function: str
    children: tuple


@node
class Reduce(Formula):
    reduction: str
    indices: tuple
    children: tuple


@node
class Group(Formula):
    children: tuple


@node
class Boundary(Formula):
    kind: str
    children: tuple
    margin: int | None = None
    fill: float = 0


@node
class Spelled(Formula):
    """A text, with a formula of the same value for the oracle: one that is cheaper, or rounds less."""

    text: str
    children: tuple


REDUCED = Array("_", ())


@node
class Assignment:
    target: Array
    subscripts: tuple
    body: Formula
    reduction: str = "sum"
    operator: str = ":="
    #: A formula that reads `REDUCED`.
    finaliser: Formula | None = None
    #: Whether two points may address one entry.
    scatters: bool = False
    clauses: tuple = ()
    tag: str = ""

    @property
    def reduced(self):
        return tuple(index for index in free(self.body) if index not in free(*self.subscripts))

    @property
    def roots(self):
        return (*self.subscripts, self.body, *([self.finaliser] if self.finaliser else []))

    def __str__(self):
        prefix = self.tag
        is_plain = self.reduction == "sum" and all(isinstance(each, Load) for each, _ in factors(self.body))
        if not prefix and (self.reduced or self.scatters or self.reduction != "sum") and not is_plain:
            # Any prefix but `(+)` leaves two readings of a product inside a function, and the tag settles it.
            has_function = any(getattr(each, "function", "+") not in "+-*" for each in walk(self.body))
            tag = "@tullio " * (has_function and self.reduction != "sum")
            prefix = f"{tag}({_PREFIXES.get(self.reduction, self.reduction)})"
        words = [prefix, text(self.target[self.subscripts]).removeprefix("$"), self.operator, text(self.body)]
        words.append(f"|> {text(self.finaliser)}" if self.finaliser else "")
        words.append(f"({', '.join(self.clauses)})" if self.clauses else "")
        return " ".join(word for word in words if word)


@node
class Decomposition:
    function: str
    targets: tuple
    arguments: tuple
    batch: tuple
    rows: tuple
    columns: tuple
    #: The new index between two factors, or those that tell apart the right sides of `solve`.
    further: tuple = ()
    selection: str = ""
    count: int = 0

    def __str__(self):
        targets = ", ".join(text(target).removeprefix("$") for target in self.targets)
        option = [f"{self.selection}={self.count}"] if self.selection else []
        return f"{targets} := {self.function}({', '.join([*map(text, self.arguments), *option])})"


def _as_formula(value):
    return value if isinstance(value, Formula) else Number(value)


def call(function, *arguments):
    return Call(function, tuple(map(_as_formula, arguments)))


def reduce(reduction, indices, body):
    return Reduce(reduction, tuple(indices), (body,))


def boundary(kind, position, margin=None, fill=0):
    return Boundary(kind, (_as_formula(position),), margin, fill)


def spelled(text, meaning):
    return Spelled(text, (_as_formula(meaning),))


def walk(*roots, subscripts=True):
    for root in roots:
        yield root
        if subscripts or not isinstance(root, Load):
            yield from walk(*root.children, subscripts=subscripts)


def free(*roots):
    """The indices that the formulas depend on, in order of first appearance."""
    found = []
    for root in roots:
        local = root.indices if isinstance(root, Reduce) else ()
        found += [root] if isinstance(root, Index) else [i for i in free(*root.children) if i not in local]
    return tuple(dict.fromkeys(found))


def factors(formula, divides=False):
    """The operands of a chain of products and quotients, each with whether it divides. A sign is a -1."""
    match formula:
        case Call("*" | "/" as function, (left, right)):
            return factors(left, divides) + factors(right, divides != (function == "/"))
        case Call("negative", (Call("*" | "/") as operand,)):
            return [(Number(-1), False), *factors(operand, divides)]
    return [(formula, divides)]


def terms(formula, subtracted=False):
    """The operands of a chain of sums and differences, each with whether it is subtracted."""
    match formula:
        case Call("+" | "-" as function, (left, right)):
            return terms(left, subtracted) + terms(right, subtracted != (function == "-"))
        case Call("negative", (operand,)):
            return terms(operand, not subtracted)
    return [(formula, subtracted)]


def summing_steps(operands, summed):
    """For each factor in turn, those of the `summed` indices that no later factor has."""
    last = {index: place for place, operand in enumerate(operands) for index in free(operand)}
    return [[index for index in summed if max(last[index], 1) == place] for place in range(len(operands))]


def text(formula, above=-1):
    """`above` is the precedence of the operator that `formula` stands under."""
    match formula:
        case Index(name):
            return name
        case Number(value):
            written = f"({value.real} + {value.imag}*im)" if isinstance(value, complex) else repr(value)
            return f"({written})" if written.startswith("-") and above >= 0 else written
        case Spelled(written):
            return f"({written})" if above >= 0 else written
        case Load(array, ()):
            return "_" if array.name == REDUCED.name else f"${array.name}"
        case Load(array, subscripts):
            return f"{array.name}[{_listed(subscripts)}]"
        case Group(indices):
            return f"({_listed(indices)})"
        case Boundary(kind, (position,), margin, fill):
            options = [str(margin)] * (margin is not None) + [f"value={fill}"] * bool(fill)
            return f"{kind}({', '.join([text(position), *options])})"
        case Reduce(reduction, indices, (body,)):
            return f"{reduction}[{_listed(indices)}]({text(body)})"
        case Call("negative" | "~" as function, (operand,)):
            return f"({'~' if function == '~' else '-'}{text(operand, 3)})"
        case Call("^", (base, exponent)):
            return f"({text(base, 3)}^{text(exponent, 3)})"
        case Call(function, (left, right)) if function in _PRECEDENCE:
            own = _PRECEDENCE[function]
            written = f"{text(left, max(own - 1, 0))} {function} {text(right, own)}"
            return f"({written})" if own <= above else written
        case Call(function, arguments):
            return f"{'sqrt' if function == 'root_of_squares' else function}({_listed(arguments)})"
    raise NotImplementedError(formula)


def _listed(formulas):
    return ",".join(map(text, formulas))
