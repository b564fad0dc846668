"""Random statements. Each reads a given array, and returns the array that it assigns."""

import functools
import math
import operator
from dataclasses import replace

from tests.large import formulas
from tests.large.formulas import Array, Assignment, Group, Load, boundary, call, reduce, spelled
from tests.large.generator.lengths import Variable, derived, fixed
from tests.large.generator.terms import TermWriter, bound, highest, kind, real

_POSITIONS = ("argmax", "argmin")


def product_of(factors):
    return functools.reduce(operator.mul, factors)


class StatementWriter(TermWriter):
    def __init__(self, random, palettes):
        super().__init__(random, palettes)
        self.statements, self.made, self.updated = [], [], set()

    def assign(self, subscripts, body, reduction="sum", shape=None, finish=None, **parts):
        """A statement that makes a new array. `finish` turns the reduced value into the finaliser."""
        shape = tuple([index.length for index in subscripts] if shape is None else shape)
        draft = Assignment(None, tuple(subscripts), body, reduction, **parts)
        value = reduce(reduction, (), body) if draft.reduced or draft.scatters else body
        finaliser = None
        if finish:
            stand_in = replace(formulas.REDUCED, kind=kind(value), bound=bound(value))
            value = finaliser = finish(Load(stand_in, ()))
        target = Array(f"y{len(self.made)}", shape, kind(value), bound(value))
        return self.add(replace(draft, target=target, finaliser=finaliser), target)

    def add(self, statement, *targets):
        self.statements.append(statement)
        names = [target.name for target in targets]
        self.made = [each for each in self.made if each.name not in names] + list(targets)
        self.readable = [each for each in self.readable if each.name not in names] + list(targets)
        return targets[0]

    def start(self, least=1, most=3):
        """An input for the first statement to read. Some of its axes may be equally long."""
        shape = [self.variable() for _ in range(self.random.randint(least, most))]
        if len(shape) > 1 and self.chance(0.2):
            shape[-1] = shape[0]
        self.readable.append(self.new_input(shape))
        return self.readable[-1]

    def read(self, source):
        """An index for each axis of `source`, and its load. Two equal axes may be read as a diagonal."""
        scope = [self.index(length) for length in source.shape]
        if len(scope) > 1 and source.shape[0] is source.shape[-1] and self.chance(0.25):
            return scope[:-1], source[[*scope[:-1], scope[0]]]
        return scope, source[scope]

    def right_side(self, source):
        scope, body = self.read(source)
        if not scope or (len(scope) < 4 and self.chance(0.45)):
            other = self.new_load(self.shuffled([index := self.index(), *self.some(scope, 0, 2)]))
            scope, body = [*scope, index], call(self.random.choice("**-+"), body, other)
        if self.chance(0.3):
            body = self.function_of(body)
        if self.chance(0.8):
            other = self.term(scope, self.random.choice([0, 0, 1, 1, 1, 2, 2, 3]))
            body = call(self.random.choice("***+-"), *self.shuffled([body, other]))
        return scope, body

    def distinct_axes(self, kept):
        """A target's subscripts that send each point to an entry of its own, and the target's shape."""
        axes = [(index, index.length) for index in kept]
        if len(kept) > 1 and self.chance(0.12):
            axes[:2] = [(Group(tuple(kept[:2])), derived(operator.mul, kept[0].length, kept[1].length))]
        elif 0 < len(kept) < 3 and self.chance(0.07):
            axes.append(axes[0])
        elif len(kept) < 3 and self.chance(0.05):
            axes.append((spelled("_", 0), fixed(1)))
        axes = self.shuffled(axes)
        return [subscript for subscript, _ in axes], [length for _, length in axes]

    def formula(self, source):
        scope, body = self.right_side(source)
        kept = self.some(scope, 0 if self.chance(0.3) else 1, 4)
        reduced = [index for index in scope if index not in kept]
        reduction = self.reduction(() if len(reduced) == 1 else _POSITIONS) if reduced else "sum"
        subscripts, shape = self.distinct_axes(kept)

        def finish(value):
            value = self.function_of(value)
            return value + self.load(kept) if self.chance(0.5) else value

        body = self.reducible(reduction, body, reduced)
        return self.assign(
            subscripts, body, reduction, shape, finish if reduced and self.chance(0.25) else None
        )

    def product(self, source, count=None):
        """A network in which each factor shares an index with an earlier one."""
        scope, load = self.read(source)
        factors = [load]
        for _ in range(count or self.random.choice([1, 1, 1, 2, 2, 3, 4])):
            shared = self.some(formulas.free(factors[-1] if self.chance(0.7) else product_of(factors)), 1, 2)
            model = self.random.choice(factors)
            if self.chance(0.3) and isinstance(model, Load):
                # The same array again, which often makes the result symmetric.
                renamed = {
                    index: self.index(index.length) for index in formulas.free(model) if index not in shared
                }
                factor = model.array[[renamed.get(index, index) for index in model.children]]
            else:
                factor = self.new_load(
                    self.shuffled(shared + self.indices(self.random.choice([0, 1, 1, 1, 2])))
                )
            factors.append(call("conj", factor) if kind(factor) == "c" and self.chance(0.3) else factor)
        scope = formulas.free(*factors)
        lone = [index for index in scope if sum(index in formulas.free(each) for each in factors) == 1]
        kept = [index for index in scope if self.chance(0.85 if index in lone else 0.2)][:4]
        if self.chance(0.15):
            factors.append(self.random.choice([self.new_load([]), formulas.Number(0.5), self.term(kept, 1)]))
        subscripts, shape = self.distinct_axes(kept)
        return self.assign(subscripts, product_of(factors), shape=shape)

    def scattered_axis(self, scope):
        """A subscript at which points may meet, the length of its axis, and the indices that it holds."""
        held = self.some(scope, 1, 2 if self.chance(0.4) else 1)
        if len(held) == 2 and self.chance(0.6):
            step = self.random.choice([1, 1, 2])
            length = derived(lambda n, m: step * n + m, *[index.length for index in held])
            return (held[0] if step == 1 else step * held[0]) + held[1], length, held
        length = self.variable()
        return self.index_array(held, length), length, held

    def scatter(self, source):
        scope, body = self.right_side(source)
        subscript, length, held = self.scattered_axis(scope)
        subscript = spelled(f"{formulas.text(subscript)} in {self.range_of(length)}", subscript)
        others = self.some([index for index in scope if index not in held], 0, 2)
        axes = self.shuffled([(subscript, length), *[(index, index.length) for index in others]])
        subscripts, shape = zip(*axes, strict=True)
        reduction = self.reduction(_POSITIONS)
        return self.assign(
            subscripts, self.reducible(reduction, body, scope), reduction, shape, scatters=True
        )

    def update(self, source):
        earlier = [each for each in self.made if each.name != source.name and each.kind in "fc"]
        old = self.random.choice(earlier) if earlier and self.chance(0.6) else None
        # A shifted read of the target would be refused.
        self.readable = [each for each in self.readable if each is not old]
        scope, body = self.right_side(source)
        sign = self.random.choice(["=", "=", "+=", "+=", "+=", "-=", "*=", "^=", "^="])
        sign = "+=" if sign == "^=" and old and old.kind == "c" else sign
        reduction = {"*=": "prod", "^=": self.random.choice(["max", "min"])}.get(sign, "sum")
        reduction = self.reduction((*_POSITIONS, "any", "all")) if sign == "=" else reduction
        body = self.reducible(reduction, body, scope)
        if old is None:
            subscripts, shape = self.updated_axes(scope)
            kinds = {"c": "c", "f": "f" if sign == "^=" else "fc"}.get(kind(body), "f")
            old = self.new_input(shape, kinds, may_overlap=False)
            self.updated.add(old.name)
        else:
            subscripts = [self.subscript(scope, length) for length in old.shape]
            body = real(body) if old.name in self.updated and old.kind != "c" and kind(body) == "c" else body
        apart = [each for each in subscripts if isinstance(each, formulas.Index) or _is_one_to_one(each)]
        scatters = len(formulas.free(*apart)) < len(formulas.free(*subscripts))
        target = replace(old, kind=highest(old.kind, kind(body)), bound=math.inf)
        return self.add(
            Assignment(target, tuple(subscripts), body, reduction, sign, scatters=scatters), target
        )

    def updated_axes(self, scope):
        axes, rest = [], scope
        if self.chance(0.55):
            subscript, length, held = self.scattered_axis(scope)
            axes, rest = [(subscript, length)], [index for index in scope if index not in held]
        for index in self.some(rest, 0, 3):
            axes.append(self.awkward_axis(index, [index]) if self.chance(0.3) else (index, index.length))
        axes = self.shuffled(axes)
        return [subscript for subscript, _ in axes], [length for _, length in axes]

    def stencil(self, source):
        """A statement in which the range of an index is inferred from shifted subscripts."""
        if not source.shape:
            return self.formula(source)
        scope = [self.index(length) for length in source.shape]
        axis = self.random.randrange(len(scope))
        length, width = source.shape[axis], self.random.choice([1, 2, 3, 3, 4, 5, 9])
        window = self.index(fixed(width))

        def at(subscript):
            return source[[*scope[:axis], subscript, *scope[axis + 1 :]]]

        def over(function, start=0):
            return self.index(derived(function, length), start)

        length.forbid_zero()
        # Only a free length can be kept long enough to have an interior.
        inner = ["interior"] * 2 * (isinstance(length, Variable) and not length.choices)
        reduction, clauses, i = "sum", (), scope[axis]
        match self.random.choice(
            ["full", "strided", "same", "pool", "wrap", "difference", "laplacian", *inner]
        ):
            case "full":
                i = over(lambda n: n + width - 1)
                body = at(boundary("pad", i + window - (width - 1), width - 1)) * self.new_load([window])
            case "strided":
                i = over(lambda n: (n + width) // 2 + 1)
                body = at(boundary("pad", 2 * i + window - width, width)) * self.new_load([window])
            case "same":
                window = self.index(fixed(2 * width + 1))
                body = at(boundary("pad", i + window - width, width)) * self.new_load([window])
            case "pool":
                i, window = over(lambda n: (n + 1) // 2), self.index(fixed(3))
                fill = -math.inf if source.kind == "f" else 0
                body = real(at(boundary("pad", 2 * i + window - 1, 1, fill)))
                reduction, clauses = "max", (f"{window.name} in range(3)",)
            case "wrap":
                window = self.index(fixed(3), -1)
                body = at(boundary(self.random.choice(["mod", "clamp"]), i + window))
                body = body * self.new_input([window.length])[window + 1]
                clauses = (
                    f"{i.name} in range(size({source.name}, {axis}))",
                    f"{window.name} in range(-1, 2)",
                )
            case "difference":
                body = self.function_of(at(boundary("clamp", i + 1))) - at(i)
            case "interior":
                length.least = max(length.least, 3)
                i = over(lambda n: n - 2)
                body = at(i) + self.function_of(at(i + 2)) - 2 * at(i + 1)
            case "laplacian":
                edge = self.random.choice(["mod", "clamp", "pad"])
                body = at(boundary(edge, i - 1)) + at(boundary(edge, i + 1)) - 2 * at(i)
        return self.assign([*scope[:axis], i, *scope[axis + 1 :]], body, reduction, clauses=clauses)

    def follow(self, source):
        """Any statement."""
        writers = {self.formula: 7, self.product: 3, self.scatter: 2, self.update: 2, self.stencil: 2}
        (write,) = self.random.choices(list(writers), list(writers.values()))
        return write(source)


def _is_one_to_one(subscript):
    """Whether different values of its one index always give different positions."""
    nodes = list(formulas.walk(subscript))
    folds = any(
        getattr(each, "kind", "pad") != "pad" or (isinstance(each, Load) and each.children) for each in nodes
    )
    return len(formulas.free(subscript)) == 1 and not folds
