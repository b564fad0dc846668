"""Random programs with functions along an index, computed positions, dependent ranges and sorting."""

from dataclasses import replace

from tests.generators.programs import PREFIXES, ProgramWriter
from tests.generators.terms import Array, Term, add, multiply, real, reducible, tamed

#: Ranges in terms of `{i}`, which is below `{n}`; the length that they need; and whether none is empty.
_RANGES = (
    ("{i}", "{n}", False),
    ("{i}+1", "{n}", True),
    ("{i}, {n}", "{n}", True),
    ("{i}+1, {n}", "{n}", False),
    ("{i}, {i}+2", "{n}+1", True),
    ("max(0, {i}-1), min({n}, {i}+2)", "{n}", True),
    ("{i}//2, {n}", "{n}", True),
    ("2*{i}, {i}+2", "{n}+1", False),
    ("{i} % 2, {n}-{i}", "{n}", False),
    ("abs({i}-1), {n}+1", "{n}+1", True),
    ("{i}*{i}//{n}, {i}+1", "{n}", True),
)
_MASKS = (
    "{j} < {i}",
    "{j} >= {i}",
    "abs({i}-{j}) <= 1",
    "({j} <= {i}) & ({i}-{j} < 2)",
    "2*{j} > {i}",
    "~({j} > {i}+1)",
)
#: As in the table of the other functions, each takes an argument of magnitude at most 1.
_ANALYTIC = (
    *(("rsqrt(2 + {})", 1), ("exp2({})", 2), ("asinh({}/2)", 1), ("acosh(3 + {})", 2.1), ("atanh({}/2)", 1)),
    ("sinc({})", 4),
)
_SPECIAL = (
    *(("erf({})", 1), ("erfc({})", 2), ("erfinv({}/2)", 1), ("ndtr({})", 1), ("log_ndtr(6*{})", 21)),
    *(("lgamma(2 + {})", 1), ("digamma(2 + {})", 1), ("polygamma(1, 2 + {})", 2), ("cbrt(2 + {})", 1.5)),
    *(("gelu({})", 1), ("silu({})", 1), ("log_sigmoid({})", 1.4), ("logaddexp({}, 0.25)", 1.4)),
    *(("xlogy({0}, 2 + {0})", 1.1), ("where(isfinite({0}) & ~isnan({0}) & ~isinf({0}), {0}, 0)", 1)),
)


class RowWriter(ProgramWriter):
    def function_of(self, term):
        if self.chance(0.3):
            return super().function_of(term)
        term = tamed(term)
        if self.chance(0.1):
            return Term(f"angle(2 + {term.text})")
        if self.chance(0.3):
            form, bound = self.random.choice(_ANALYTIC)
            return Term(form.format(term.text), bound, term.is_complex)
        form, bound = self.random.choice(_SPECIAL)
        return Term(form.format(real(term).text), bound)

    def leaf(self, scope):
        if self.chance(0.95):
            return super().leaf(scope)
        load = self.new_load(scope, is_complex=False)
        return Term(f"{self.random.choice(['round', 'trunc', 'int'])}(2*{load.text} + 0.3)", 3)

    def kinds(self):
        return super().kinds() | {
            self.triangle: 10,
            self.ragged: 2,
            self.sorting: 5,
            self.joining: 3,
            self.listing: 2,
        }

    def subscript(self, scope, length):
        if not scope.named or self.chance(0.6):
            return super().subscript(scope, length)
        i, j = self.random.choice(scope.named), self.random.choice(scope.named)
        options = [
            lambda: f"reflect({i}+{self.random.randint(-5, 3)})",
            lambda: f"reflect(2*{i}-{j}-2)",
            lambda: f"{i}*{j} % {self.integer(length)}",
            lambda: f"({i}+{j})//2 % {length}",
            lambda: f"min({i}^2, {length - 1})",
            lambda: f"clamp({i}*{j} - ({i} < {j}))",
            lambda: f"pad({i}//2 - 1)",
            lambda: f"where({i} < {length}, {i}, 0)",
            lambda: f"int({self._fractions(scope, i)}*{length})",
            lambda: f"floor({self._fractions(scope, i)}*{length})",
        ]
        return self.random.choice(options)()

    def _fractions(self, scope, index):
        """Entries between 0 and 1, whose multiples up to 100 are far from whole numbers."""
        name = self.name("u")
        self.inputs[name] = self.numbers.integers(1, 101, scope.length(index)) / 101
        return f"{name}[{index}]"

    def term(self, scope, depth):
        if not scope.named or depth < 0 or self.chance(0.5):
            return super().term(scope, depth)
        index, other = self.random.choice(scope.named), self.random.choice(scope.named)
        kind = self.random.choice(
            [
                "softmax",
                "log_softmax",
                "cumsum",
                "cumprod",
                "cummax",
                "cummin",
                "logcumsumexp",
                "decay",
                "mask",
                "clip",
            ]
        )
        length = scope.length(index)
        # A fresh input keeps two terms of a row from being equal, where the extremes have kinks.
        body = tamed(add(self.new_load(scope, [index]), self.term(scope, depth - 1)))
        reverse = ", reverse=True" * self.chance(0.3)
        if kind == "mask":
            return replace(
                body, text=f"where({self.random.choice(_MASKS).format(i=index, j=other)}, {body.text}, 0)"
            )
        if kind == "clip":
            return Term(f"clip(float64({real(body).text}), -0.31, 0.43)")
        if kind == "decay":
            decay = tamed(self.load(scope))
            text = f"cumsum[{index}]({body.text}, decay={decay.text}{reverse})"
            return Term(text, length, body.is_complex or decay.is_complex)
        if kind in ("cumsum", "cumprod"):
            return Term(f"{kind}[{index}]({body.text}{reverse})", length, body.is_complex)
        if "softmax" in kind:
            return Term(f"{kind}[{','.join(dict.fromkeys([index, other]))}]({real(body).text})", 2 + length)
        return Term(f"{kind}[{index}]({real(body).text}{reverse})", 1 + length)

    def _with_an_index(self, source):
        scope, load = self.read(source, ellipsis=False)
        if not scope.named:
            scope = scope.plus("i", self.length())
            load = multiply(load, self.new_input(scope.shape("i")).at(["i"]))
        return scope, load, self.random.choice(scope.named)

    def triangle(self, source):
        scope, load, i = self._with_an_index(source)
        j, n = self.unused_index(scope), scope.length(i)
        # The interpreter finds a type from the terms, so some range has to have points.
        ends, length, has_points = self.random.choice([each for each in _RANGES if each[2] or n > 1])
        length, clauses = n + length.endswith("+1"), [f"{j} in range({ends.format(i=i, n=n)})"]
        factors = [load, self.new_input([n, length]).at([i, j])]
        if ends in ("{i}", "{i}+1"):
            factors.append(self.new_input([n]).at([f"{i}-{j}"]))
        if self.chance(0.3):
            factors.append(
                self.new_input([length]).at([f"{self.index_array(scope.plus(j, length), j, length)}"])
            )
        if self.chance(0.3):
            function = self.random.choice(["softmax", "cumsum", "cummax", "logcumsumexp", "cumprod"])
            factors.append(
                Term(f"{function}[{j}]({self.new_input([length], False).at([j]).text})", length + 1)
            )
        reduced = [j]
        if self.chance(0.25):
            k = self.unused_index(scope.plus(j, length))
            clauses.insert(0, f"{k} in range({j}+1)")
            factors.append(self.new_input([length]).at([k]))
            reduced.append(k)
        reduction = self.random.choice(list(PREFIXES) if has_points else ["sum", "prod"])
        body, bound = reducible(reduction, multiply(*factors), length ** len(reduced))
        kept = scope.named if self.chance(0.7) or reduction != "sum" else self.kept(scope)
        target = self.target(source, scope.shape(kept), bound * scope.points, body.is_complex)
        if self.chance(0.5):
            return self.write(target, kept, body, f"({PREFIXES[reduction]})", clauses=clauses)
        body = Term(f"({reduction}[{','.join(reduced)}]({body.text}))")
        return self.write(target, kept, body, "(+)", clauses=clauses)

    def ragged(self, source):
        scope, load, i = self._with_an_index(source)
        j, length, pointers = self.unused_index(scope), self.length() + 1, self.name("P")
        self.inputs[pointers] = self.numbers.integers(length + 1, size=scope.length(i) + 1)
        ends = self.random.choice([f"{pointers}[{i}+0], {pointers}[{i}+1]", f"{pointers}[{i}+1]"])
        body = multiply(load, self.new_input([length]).at([j]))
        target = self.target(source, scope.shape(scope.named), body.bound * length, body.is_complex)
        return self.write(target, scope.named, body, clauses=[f"{j} in range({ends})"])

    def _plain(self, source):
        """A load, one of its indices, a new index, and the others with the new one among them."""
        scope, load, old = self._with_an_index(source)
        new = self.unused_index(scope)
        indices = [new if each == old else each for each in scope.named]
        self.random.shuffle(indices)
        return scope, load, old, new, indices

    def sorting(self, source):
        scope, load, old, new, indices = self._plain(source)
        keys = add(real(tamed(load)), self.new_input(scope.shape(scope.named), False).at(scope.named))
        count = self.random.randint(1, scope.length(old) + 1)
        selection = self.random.choice(["", f", lowest={count}", f", highest={count}"])
        if "highest" in selection and self.chance(0.5):
            selection = f", highest={self.integer(count)}"
        length = min(count, scope.length(old)) if selection else scope.length(old)
        values = Array(self.name("y"), scope.plus(new, length).shape(indices), keys.bound)
        if self.chance(0.5):
            self.lines.append(f"{values.at(indices).text} := sort({keys.text}{selection})")
            return values
        order = Array(self.name("K"), values.shape).at(indices[::-1])
        self.lines.append(f"{values.at(indices).text}, {order.text} := sort({keys.text}{selection})")
        weights = self.new_input([scope.length(old)]).at([order.text])
        body = multiply(values.at(indices), weights)
        return self.write(self.target(source, values.shape, body.bound, body.is_complex), indices, body)

    def joining(self, source):
        scope, load, old, new, indices = self._plain(source)
        pieces, total = [load], scope.length(old)
        for length in [self.length() for _ in range(self.random.randint(1, 2))]:
            own = self.some(scope.named, len(scope.named))
            pieces.append(self.new_input(scope.plus(old, length).shape(own)).at(own))
            total += length
        self.random.shuffle(pieces)
        is_complex = any(each.is_complex for each in pieces)
        target = Array(self.name("y"), scope.plus(new, total).shape(indices), max(load.bound, 1), is_complex)
        self.lines.append(f"{target.at(indices).text} := concat({', '.join(each.text for each in pieces)})")
        return target

    def listing(self, source):
        scope, load = self.read(source)
        if len(source.shape) > 2:
            return self.formula(source)
        index = self.unused_index(scope)
        items = [load, *[self.leaf(scope) for _ in range(self.random.randint(1, 3))]]
        self.random.shuffle(items)
        bound, is_complex = max(each.bound for each in items), any(each.is_complex for each in items)
        target = self.target(source, (*source.shape, len(items)), bound, is_complex)
        body = Term(f"(stack[{index}]({', '.join(each.text for each in items)}))")
        return self.write(target, [*scope.covers, index], body)
