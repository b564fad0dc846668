"""How programs open. Some are random throughout; others have a form that chance would seldom find."""

import math

from tests.large import formulas
from tests.large.formulas import Array, Decomposition, call, reduce, spelled
from tests.large.generator import inputs
from tests.large.generator.lengths import derived, fixed
from tests.large.generator.statements import StatementWriter, product_of
from tests.large.generator.terms import kind


class ProgramWriter(StatementWriter):
    def program(self, family):
        """Writes the statements, and returns the names of the results."""
        latest = getattr(self, family.opening)()
        for _ in range(self.random.choice(family.sequels)):
            latest = self.follow(latest)
        others = [each.name for each in self.made if each.name != latest.name]
        is_last = self.made[-1].name == latest.name and not isinstance(self.statements[-1], Decomposition)
        return (latest.name,) if is_last and self.chance(0.7) else (latest.name, *self.some(others, 1, 2))

    def any_formula(self):
        return self.formula(self.start())

    def any_product(self):
        return self.product(self.start(1, 4))

    def plain_product(self):
        self.has_plain_layouts = self.chance(0.8)
        return self.product(self.start(1, 3), self.random.choice([1, 1, 2, 3]))

    def any_scatter(self):
        return self.scatter(self.start())

    def any_update(self):
        return self.update(self.start())

    def any_stencil(self):
        return self.stencil(self.start())

    def network(self):
        """A chain, a ring or a ladder, of up to more factors than an exact search for the order takes."""
        # Where terms cancel, the bound on rounding outgrows the value with each factor.
        self.usual_contents = self.random.choice(["positive", "positive", "uniform", "whole"])
        count, lengths = self.random.choice([3, 5, 7, 8, 9, 12, 13, 16]), [self.variable(), self.variable()]
        bonds = [self.index(self.random.choice(lengths)) for _ in range(count + 1)]
        bonds[-1] = bonds[0] if self.chance(0.4) else bonds[-1]
        batch, factors = self.indices(self.random.choice([0, 0, 1])), []
        rungs = [self.index(self.variable(2, 3)) for _ in range(count)] if self.chance(0.3) else []
        for place in range(count):
            own = [*bonds[place : place + 2], *self.some(batch, 0, 1), *rungs[place // 2 : place // 2 + 1]]
            factors.append(self.new_load(self.shuffled(own)))
        ends = [bonds[0], bonds[-1]] if bonds[0] is not bonds[-1] else []
        kept = ends + [index for index in batch if index in formulas.free(*factors)]
        return self.assign(self.shuffled(kept), product_of(factors))

    def histogram(self):
        point, bins = self.index(), self.variable()
        self.usual_contents = self.random.choice(["constant", "constant", "positive", "whole"])
        channels = [self.index(self.variable(1, 2, 3, 8, 17))] * self.chance(0.3)
        positions = self.index_array([point], bins)
        if self.chance(0.3):
            # A gather, whose gradient is the histogram.
            table = self.new_input([bins, *[index.length for index in channels]])
            return self.assign([], table[[positions, *channels]] * self.new_load([point, *channels]))
        subscript = spelled(f"{formulas.text(positions)} in {self.range_of(bins)}", positions)
        reduction = self.random.choice(["sum", "sum", "sum", "mean", "max", "logsumexp"])
        shape = [bins, *[index.length for index in channels]]
        return self.assign(
            [subscript, *channels], self.new_load([point, *channels]), reduction, shape, scatters=True
        )

    def convolution(self):
        """Along one or two axes, with channels: a "valid" correlation, or a full convolution."""
        step, places, windows = self.random.choice([1, 1, 1, 2]), self.indices(self.random.choice([1, 2])), []
        # With many channels, it is a matrix product.
        is_wide, axes = len(places) == 1 and self.chance(0.4), []
        places = [self.index(self.variable(200, 257))] if is_wide else places
        for place in places:
            place.length.forbid_zero()
            windows.append(
                self.index(self.variable(*(1, 2, 3, 3, 5) * (is_wide or len(places) > 1), least=1))
            )
            length = derived(lambda n, m: step * (n - 1) + m, place.length, windows[-1].length)
            axes.append(((place if step == 1 else step * place) + windows[-1], length))
        batch, inward, outward = (self.indices(self.random.choice([0, 1])) for _ in range(3))
        if is_wide:
            inward, outward = ([self.index(self.variable(24, 27, 33))] for _ in range(2))
        axes += [(each, each.length) for each in batch + inward]
        subscripts, shape = zip(*self.shuffled(axes), strict=True)
        weights = self.new_load(self.shuffled(windows + inward + outward))
        others = self.shuffled(places + batch + outward)
        if self.chance(0.5):
            return self.assign(subscripts, self.new_load(others) * weights, shape=shape, scatters=True)
        return self.assign(others, self.new_input(shape)[subscripts] * weights)

    def plain_reduction(self):
        """One reduction of little more than an array, as kernels split it among lanes and threads."""
        scope = self.indices(self.random.choice([1, 1, 1, 2, 2, 3]))
        kept = self.some(scope, 0, len(scope) - 1)
        reduced = [index for index in scope if index not in kept]
        reduction = self.reduction(() if len(reduced) == 1 else ("argmax", "argmin"))
        if self.chance(0.25):
            reduction = self.random.choice(["prod", *["argmax", "argmin"] * (len(reduced) == 1)])
        load = self.new_load(scope)
        entropy = load * call("log", self.positive_load(scope))
        body = self.random.choice([load, load, self.function_of(load), load * self.risky(scope, 0), entropy])
        return self.assign(kept, self.reducible(reduction, body, reduced), reduction)

    def weighted_sum(self):
        """The weights are positive, so an infinite term makes the sum infinite, in any order, and not NaN."""
        scope = self.indices(self.random.choice([1, 1, 2]))
        term = call(self.random.choice(["log", "log", "sqrt", "exp"]), self.positive_load(scope))
        return self.assign(self.some(scope, 0, len(scope) - 1), self.positive_load(scope) * term)

    def search(self):
        """A reduction whose result is a subscript."""
        points, slot = self.indices(self.random.choice([1, 1, 2])), self.index(self.variable(least=1))
        if self.chance(0.5):
            # The last edge is above every point, so that the count is a position.
            edges = self.add_input(
                [slot.length], self.dtype("f"), inputs.rising, 1.5, False, may_be_spoilt=False
            )
            values = self.add_input(
                [each.length for each in points], self.dtype("f"), inputs.uniform(-1, 1), may_be_spoilt=False
            )
            found = self.assign(points, reduce("sum", [slot], call("<", edges[slot], values[points])))
            table = edges if self.chance(0.5) else self.new_input([slot.length])
            body = table[found[points]]
            body = body if self.chance(0.5) else body - values[points]
            return self.assign(points, body)
        self.usual_contents = self.random.choice(["whole", "whole", "uniform"])
        scores = self.new_load(self.shuffled([*points, slot]))
        # The oracle knows that `abs` of whole numbers is exact, and so which of equal terms comes first.
        gap = scores - self.new_load([slot])
        body = self.random.choice([scores, gap**2, call("abs", gap), call("abs", gap)])
        found = self.assign(points, body, self.random.choice(["argmax", "argmin"]))
        self.readable.remove(found)
        match self.random.choice(["score", "table", "count"]):
            case "score":
                subscripts = [found[points] if each is slot else each for each in scores.children]
                return self.assign(points, scores.array[subscripts])
            case "table":
                channel = self.index()
                table = self.new_input([slot.length, channel.length])
                return self.assign([*points, channel], table[found[points], channel])
        subscript = spelled(f"{formulas.text(found[points])} in {self.range_of(slot.length)}", found[points])
        return self.assign([subscript], self.new_load(points), shape=[slot.length], scatters=True)

    def softmax(self):
        batch, (row, column) = self.indices(self.random.choice([0, 0, 1])), self.indices(2)
        scope = [*batch, row, column]
        style = self.random.choice(["attention", "attention", "far", "plain", "norm"])
        column.length.forbid_zero()
        if style == "norm":
            x = self.new_load(self.shuffled(scope))
            centred = self.assign(scope, x - reduce("mean", [column], x))[scope]
            return self.assign(scope, centred / call("sqrt", reduce("mean", [column], centred**2) + 0.01))
        if style == "attention":
            depth = self.index()
            queries, keys = (self.new_load([*batch, index, depth]) for index in (row, column))
            x = reduce("sum", [depth], queries * keys)
            causal = call("where", call("<=", column, row), x, -math.inf)
            x = self.assign(scope, causal if self.chance(0.4) else x)[scope]
        else:
            offset = self.random.choice([-1e9, -1e4, 1e4]) if style == "far" and not self.has_halves else 0
            x = self.new_load(self.shuffled(scope), "f", inputs.uniform(offset - 3, offset + 3))
        logarithm = x - reduce("logsumexp", [column], x)
        if style == "far":
            # Rounding the two sides of the difference first would leave nothing of it.
            shifted = call("real", x - reduce("max", [column], call("stop_gradient", x)))
            logarithm = spelled(formulas.text(logarithm), shifted - reduce("logsumexp", [column], shifted))
        weights = self.assign(scope, call("exp", logarithm))
        if style != "attention":
            return weights
        channel = self.index()
        return self.assign([*batch, row, channel], weights[scope] * self.new_load([*batch, column, channel]))

    def distance(self):
        batch, (one, two, axis) = self.indices(self.random.choice([0, 0, 1, 2])), self.indices(3)
        if batch and self.chance(0.4):
            batch[0] = self.index(fixed(1))
        two = self.index(one.length) if self.chance(0.6) else two
        left = self.new_load([*batch, one, axis])
        is_own = two.length is one.length and self.chance(0.5)
        right = left.array[[*batch, two, axis]] if is_own else self.new_load([*batch, two, axis])
        square = call("abs2", left - right) if kind(left) == "c" else (left - right) ** 2
        finish = self.random.choice(
            [None, None, lambda x: call("root_of_squares", x), lambda x: call("exp", -x)]
        )
        kept = [*batch, one, two]
        if self.chance(0.7):
            return self.assign(kept, square, finish=finish)
        two.length.forbid_zero()
        body = reduce("sum", [axis], square)
        return self.assign(
            kept[:-1], finish(body) if finish else body, self.random.choice(["sum", "min", "argmin"])
        )

    def quotient(self):
        i = self.index()
        if self.chance(0.5):
            # An angle does not depend on the scale, though the squares of its arguments may overflow.
            scale = self.random.choice([1e-30, 1e-20, 1, 1e20]) if not self.has_halves else 1
            rise, run = (self.new_load([i], "f", inputs.uniform(0.5, 1.5, scale)) for _ in range(2))
            return self.assign([i], call("atan2", rise, run))
        j = self.index(i.length)
        i.length.forbid_zero()
        x = self.positive_load([i])
        above, below = x * self.new_load([i, j]) * x.array[j], x * x
        written = f"({formulas.text(above)})/({formulas.text(below)})"
        body = spelled(written, reduce("sum", [i, j], above) / reduce("sum", [i], below))
        return self.assign([], body, tag="@tensor")

    def decomposition(self):
        function = self.random.choice(["svd", "svd", "eigh", "eigh", "qr", "solve", "logdet"])
        batch = self.indices(self.random.choice([0, 0, 1]))
        rows, columns = (
            [self.index(self.variable(least=1)) for _ in range(self.random.choice([1, 1, 2]))]
            for _ in range(2)
        )
        if function not in ("svd", "qr"):
            columns = [self.index(index.length) for index in rows]
        # Each of the three groups keeps its order, since that says how the axes are merged.
        groups = [list(batch), list(rows), list(columns)]
        turns = [place for place, group in enumerate(groups) for _ in group]
        axes = [groups[place].pop(0) for place in (turns if function == "logdet" else self.shuffled(turns))]
        dtype = self.dtype("fc")
        order = [(batch + rows + columns).index(index) for index in axes]
        contents = inputs.matrices(order, len(batch), len(rows), dtype.kind == "c", function == "eigh")
        matrix = self.add_input(
            [index.length for index in axes], dtype, contents, 100, False, may_be_spoilt=False
        )

        selections = {"svd": ["", "keep"], "eigh": ["", "keep", "lowest", "highest"]}.get(function, [""])
        selection = self.random.choice(selections)
        count = self.random.choice([1, 2, 3, 8, 100]) if selection else 0
        sides = [
            derived(lambda *each: math.prod(each), *[index.length for index in side])
            for side in (rows, columns)
        ]
        further = [self.index(derived(lambda n, m: min(n, m, count or n), *sides))]
        arguments = [matrix[axes]]
        if function in ("solve", "logdet"):
            further = self.indices(self.random.choice([0, 1]) * (function == "solve"))
        if function == "solve":
            own = batch + rows + further
            entries = inputs.uniform(-1, 1)
            arguments.append(
                self.add_input([index.length for index in own], dtype, entries, may_be_spoilt=False)[own]
            )
        outlines = {
            "svd": [(rows + further, matrix.kind), (further, "f"), (further + columns, matrix.kind)],
            "eigh": [(further, "f"), (rows + further, matrix.kind)],
            "qr": [(rows + further, matrix.kind), (further + columns, matrix.kind)],
            "solve": [(columns + further, matrix.kind)],
            "logdet": [([], "f")],
        }[function]
        targets = []
        for number, (indices, own_kind) in enumerate(outlines):
            indices = self.shuffled(batch + indices)
            targets.append(
                Array(f"y{number}", tuple(index.length for index in indices), own_kind, 100)[indices]
            )
        groups = map(tuple, (targets, arguments, batch, rows, columns, further))
        self.add(Decomposition(function, *groups, selection, count), *[load.array for load in targets])
        return self.random.choice(targets).array

    def masked_product(self):
        """A matrix product in which zeros, or a branch that is not taken, have to stop NaN and infinity."""
        i, j, k = (self.index(self.variable(least=8)) for _ in range(3))
        if self.chance(0.5):
            left, right = (
                self.new_load(self.shuffled([each, k]), "f", inputs.whole(-1, 1)) for each in (i, j)
            )
            return self.assign([i, j], call("mul_no_nan", left, right))
        left, right = (self.new_load(self.shuffled([each, k])) for each in (i, j))
        is_taken = self.new_load(self.random.choice([[i], [i], [j], [i, j]]), "b")
        return self.assign([i, j], call("where", is_taken, reduce("sum", [k], left * right), 0))

    def tropical(self):
        """A maximum of sums, which has a fast kernel for inputs without NaN."""
        i, k = (self.index(self.variable(32, 33, 37, 41, 48)) for _ in range(2))
        j = self.index(self.variable(least=1))
        left, right = self.new_load(self.shuffled([i, j])), self.new_load(self.shuffled([j, k]))
        reduction = self.random.choice(["max", "min", "max", "min", "logsumexp"])
        return self.assign([i, k], call(self.random.choice("++-"), left, right), reduction)

    def long_sum(self):
        """A product that BLAS would add up in single precision, if it were not cut into pieces."""
        self.usual_contents = self.random.choice(["constant", "positive", "uniform"])
        summed = self.index()
        rows, columns = ([self.index(self.variable(2, 3, 7, 8, 9, 16))] * self.chance(0.7) for _ in range(2))
        factors = [self.new_load(self.shuffled([*side, summed])) for side in (rows, columns)]
        return self.assign(rows + columns, product_of(factors))

    def looped(self):
        """A matrix applied to a middle axis, which takes either a copy or one call of BLAS for each row."""
        self.has_plain_layouts = self.chance(0.7)
        outer = self.index(self.variable(2, 3, 5))
        old, new, inner = (
            self.index(self.variable(*each)) for each in ((64, 65, 90), (64, 71), (127, 128, 129, 150))
        )
        factors = [self.new_load([outer, old, inner]), self.new_load(self.shuffled([old, new]))]
        return self.assign([outer, new, inner], product_of(self.shuffled(factors)))

    def symmetric(self):
        """Products that equal a transpose of themselves, and some that only look as if they did."""
        if self.chance(0.4):
            side = self.variable(127, 128, 255, 256, 256, 257, 512)
            i, j, k = self.index(side), self.index(side), self.index(self.variable(1, 9, 40, 128))
            left = self.new_load(self.shuffled([i, k]))
            right = left.array[[j if each is i else each for each in left.children]]
            right = call("conj", right) if kind(right) == "c" and self.chance(0.5) else right
            return self.assign([i, j], left * right)
        length = self.variable(11, 12, 12, 12, 13)
        tensor, order = self.new_input([length] * 4), self.shuffled(range(4))
        x, a, z, b, c, w, C, y, B, A = (self.index(length) for _ in range(10))
        axes = [(x, a, z, b), (x, c, w, b), (w, C, y, B), (z, A, y, B)]
        factors = [tensor[[each[axis] for axis in order]] for each in axes]
        if self.chance(0.15):
            factors[1] = tensor[self.shuffled(axes[1])]
        # From left to right, the oracle would hold six indices at once.
        upper = reduce("sum", [x, b], product_of(factors[:2]))
        lower = reduce("sum", [y, B], product_of(factors[2:]))
        body = spelled(formulas.text(product_of(factors)), reduce("sum", [z, w], upper * lower))
        return self.assign(self.shuffled([a, A, c, C]), body)

    def batch(self):
        """Many small matrices, with the batch on any axis."""
        self.has_plain_layouts = self.chance(0.7)
        many = self.shuffled([self.index(), *[self.index(self.variable(1, 1, 2))] * self.chance(0.5)])
        sides = [
            self.variable(2, 3, 3, 3, 4, 5, 6, 8, 9, 9, 12, 16) for _ in range(self.random.choice([1, 1, 3]))
        ]
        i, j, k = (self.index(self.random.choice(sides)) for _ in range(3))
        place = self.random.choice([0, 0, 1, 2])

        def with_batch(*indices):
            indices = self.shuffled(indices)
            return [*indices[:place], *many, *indices[place:]]

        left, right = self.new_load(with_batch(i, j)), self.new_load(with_batch(j, k))
        gap = left - right
        body = self.random.choice([left * right, left * right, gap**2, call("abs2", gap), call("abs", gap)])
        return self.assign(with_batch(i, k), body)

    def matrices(self):
        """Two large operands, which BLAS reads in place or after a copy."""
        self.has_plain_layouts = False
        groups = [
            self.indices(self.random.choice(counts))
            for counts in ([0, 0, 1], [1, 1, 2], [1, 1, 2], [0, 1, 1])
        ]
        batch, rows, inner, columns = groups
        left, right = (self.new_load(self.shuffled(batch + side + inner)) for side in (rows, columns))
        return self.assign(self.shuffled(batch + rows + columns), left * right)

    def weak_integers(self):
        """Booleans count as weak integers, which must not wrap when they meet a narrow type."""
        scope = self.indices(self.random.choice([1, 2]))
        x, one, other = (self.new_load(self.some(scope, 1, 2), kinds) for kinds in "ibb")
        weak = self.random.choice(
            [-one, call("sign", -one), call("abs", one - other) * 2, call("min", -one, other)]
        )
        if self.chance(0.4):
            body = call(self.random.choice("**+"), x, weak)
            return self.assign(self.some(formulas.free(body), 0, 2), body)
        # A sum widens them too, and so must the statements of its derivative, though those sum nothing.
        gap = call(self.random.choice("--*"), x, self.new_load(scope, "i"))
        body = self.random.choice(
            [gap**2, call("abs", gap) * gap, self.function_of(gap) * self.term(scope, 1)]
        )
        return self.assign(self.some(scope, 0, len(scope) - 1), body)

    def transpose(self):
        scope = self.indices(self.random.choice([2, 2, 3, 4]))
        loads = [self.new_load(self.shuffled(scope)) for _ in range(2)]
        loads[1] = self.new_load(loads[0].children[::-1]) if self.chance(0.6) else loads[1]
        subscripts, shape = self.distinct_axes(scope)
        return self.assign(subscripts, loads[0] if self.chance(0.25) else loads[0] - loads[1], shape=shape)

    def uncompiled(self):
        """A large loop that has no kernel, and so runs as operations on blocks of whole arrays."""
        i, j = self.index(self.variable(least=1)), self.index(self.variable(least=1))
        body = call(self.random.choice(["tanh", "sin"]), 0.3 * self.new_load([i]) * self.new_load([j]))
        reduction = self.random.choice(["sum", "sum", "max", "mean"])
        body = self.reducible(reduction, body, [i, j])
        if self.chance(0.5):
            return self.assign(self.some([i, j], 0, 1), body, reduction)
        bins = self.variable(1, 7, 300)
        positions = self.index_array([i, j], bins)
        subscript = spelled(f"{formulas.text(positions)} in {self.range_of(bins)}", positions)
        return self.assign([subscript], body, reduction, [bins], scatters=True)
