"""Random programs. Each statement reads the one before it, so that gradients flow through them all."""

import math
from dataclasses import replace

from tests.generators.terms import (
    INDEX_NAMES,
    Array,
    Scope,
    Term,
    TermWriter,
    add,
    divided,
    multiply,
    real,
    reducible,
)

PREFIXES = {"sum": "+", "prod": "*", "max": "max", "min": "min", "mean": "mean", "logsumexp": "logsumexp"}


class ProgramWriter(TermWriter):
    def __init__(self, seed, lengths, allow_complex):
        super().__init__(seed, lengths, allow_complex)
        self.lines = []
        self.made = []
        self.needs_given = False

    def kinds(self):
        return {
            self.formula: 6,
            self.product: 3,
            self.scatter: 3,
            self.update: 4,
            self.stencil: 4,
            self.idiom: 2,
        }

    def program(self, count, results):
        kinds, latest = self.kinds(), self.new_start()
        for _ in range(count):
            (write,) = self.random.choices(list(kinds), list(kinds.values()))
            latest = write(latest)
            self.readable[latest.name] = latest
            self.made = [name for name in self.made if name != latest.name] + [latest.name]
        if results > 1 and len(self.made) > 1:
            returned = [latest.name, *self.some(self.made[:-1], 1, results - 1)]
            self.random.shuffle(returned)
            self.lines.append(f"return {', '.join(returned)}")
        text = self.random.choice(["\n", "\n", "; "]).join(self.lines)
        return f"given {', '.join(self.inputs)}\n{text}" if self.needs_given or self.chance(0.1) else text

    def new_start(self):
        return self.new_input([self.length() for _ in range(self.random.randint(1, 3))])

    def target(self, source, shape, bound, is_complex):
        name = source.name if self.chance(0.15) else self.name("y")
        return Array(name, tuple(shape), bound, is_complex)

    def write(self, target, subscripts, body, prefix="", operator=":=", tail="", clauses=()):
        words = [prefix, target.at(subscripts).text, operator, _unbracketed(body.text), tail]
        words.append(f"({', '.join(clauses)})" if clauses else "")
        self.lines.append(" ".join(word for word in words if word))
        return target

    def read(self, source, ellipsis=True):
        """A scope with an index for each axis of `source`, and the load, which gives them their ranges."""
        covers = [(index, (length,)) for index, length in zip(INDEX_NAMES, source.shape, strict=False)]
        if ellipsis and covers and self.chance(0.2):
            start = self.random.randrange(len(covers))
            stop = self.random.randint(start, len(covers))
            covers[start:stop] = [("...", source.shape[start:stop])]
        load = source.at([index for index, _ in covers])
        return Scope(dict(covers)), divided(load, math.sqrt(load.bound)) if load.bound > 4 else load

    def extend(self, scope):
        """Perhaps one more index: the scope, the loads that use the index, and its clause."""
        length = self.length()
        if scope.points * length > self.most_points or (scope.named and self.chance(0.35)):
            return scope, [], []
        index = self.unused_index(scope)
        scope = scope.plus(index, length)
        if self.chance(0.75):
            return scope, [self.new_load(scope, [index])], []
        subscript = self.random.choice([index, f"{index}+1", f"mod(2*{index})"])
        stop = self.integer(length) if self.chance(0.3) else length
        load = self.new_input([length + 1]).at([subscript])
        return replace(scope, claused=frozenset([index])), [load], [f"{index} in range({stop})"]

    def right_side(self, source, ellipsis=True):
        """Each index stands in a load outside all functions, which leaves its sum one reading."""
        scope, load = self.read(source, ellipsis)
        scope, loads, clauses = self.extend(scope)
        combine = self.random.choice([multiply, multiply, add])
        return (
            scope,
            combine(multiply(load, *loads) if loads else load, self.term(scope, self.depth())),
            clauses,
        )

    def depth(self):
        return self.random.choice([0, 1, 1, 2, 2])

    def reduction(self, scope):
        names = ["sum", *PREFIXES]
        # `derive` refuses a product over `...`.
        return self.random.choice([name for name in names if name != "prod" or "..." not in scope.covers])

    def distinct_axes(self, scope, kept):
        """A target's subscripts that send each point to an entry of its own, and the target's shape."""
        axes = [(index, scope.covers[index]) for index in kept]
        named = [index for index in kept if index != "..."]
        size = math.prod(scope.shape(kept))
        if len(named) > 1 and self.chance(0.25):
            first, second = named[:2]
            axes = [axis for axis in axes if axis[0] not in (first, second)]
            axes.append((f"({first},{second})", (scope.length(first) * scope.length(second),)))
        elif (
            named
            and len(axes) < 3
            and size * scope.length(named[0]) <= self.most_points
            and self.chance(0.25)
        ):
            axes.append((named[0], scope.covers[named[0]]))
        elif len(axes) < 3 and self.chance(0.1):
            axes.append(("_", (1,)))
        self.random.shuffle(axes)
        return [subscript for subscript, _ in axes], [length for _, lengths in axes for length in lengths]

    def kept(self, scope):
        return self.some(scope.covers, 0 if self.chance(0.3) else 1, 3)

    # Kinds of statement. Each writes its lines and gives the array that they assign.

    def formula(self, source):
        scope, body, clauses = self.right_side(source)
        kept = self.kept(scope)
        prefix, bound = "", body.bound
        if len(kept) < len(scope.covers):
            reduction = self.reduction(scope)
            body, bound = reducible(reduction, body, scope.points // scope.only(kept).points)
            prefix = "@tullio" if reduction == "sum" and self.chance(0.2) else f"({PREFIXES[reduction]})"
        result, tail = Term("_", bound, body.is_complex), ""
        if self.chance(0.3):
            result = self.function_of(result)
            result = add(result, self.load(scope.only(kept))) if self.chance(0.5) else result
            tail = f"|> {_unbracketed(result.text)}"
        subscripts, shape = self.distinct_axes(scope, kept)
        target = self.target(source, shape, result.bound, result.is_complex)
        return self.write(target, subscripts, body, prefix, tail=tail, clauses=clauses)

    def product(self, source):
        scope, load = self.read(source)
        scope, loads, clauses = self.extend(scope)
        body = multiply(load, *loads, *[self.load(scope) for _ in range(self.random.randint(1, 2))])
        kept = self.kept(scope)
        subscripts, shape = self.distinct_axes(scope, kept)
        bound = body.bound * scope.points / scope.only(kept).points
        return self.write(
            self.target(source, shape, bound, body.is_complex), subscripts, body, clauses=clauses
        )

    def scatter(self, source):
        scope, body, clauses = self.right_side(source, ellipsis=False)
        reduction = self.reduction(scope)
        index, *others = self.some(scope.named, 1, 3)
        length = scope.length(index)
        if others and self.chance(0.4):
            other = others.pop()
            length += scope.length(other) - 1
            scattered = self.random.choice([f"{index}+{other}", f"{index}+{other} in range({length})"])
        else:
            # An entry that nothing addresses would be infinite under these reductions.
            onto = reduction in ("max", "min", "logsumexp")
            length = self.random.randint(1, length if onto else length + 1)
            scattered = f"{self.index_array(scope, index, length, onto)} in range({length})"
        body, bound = reducible(reduction, body, scope.points // scope.only(others).points)
        subscripts, shape = list(others), list(scope.shape(others))
        place = self.random.randint(0, len(others))
        subscripts.insert(place, scattered)
        shape.insert(place, length)
        target = self.target(source, shape, max(bound, 1), body.is_complex)
        return self.write(target, subscripts, body, f"({PREFIXES[reduction]})", clauses=clauses)

    def update(self, source):
        earlier = [name for name in self.made if name != source.name]
        # The target is kept from the right side, where a shifted read of it would be refused.
        old = self.readable.pop(self.random.choice(earlier)) if earlier and self.chance(0.6) else None
        if old is None and self.chance(0.3):
            old = replace(source, name=self.name("Z"))
            self.lines.append(f"{old.name} := zeros_like({source.name})")
        scope, body, clauses = self.right_side(source, ellipsis=False)

        operator = self.random.choice(["=", "=", "+=", "+=", "-=", "*=", "^="])
        if old is None:
            subscripts, shape = self.new_axes(scope)
            old = self.new_input(shape, is_complex=body.is_complex and operator != "^=")
            self.needs_given |= operator == "="
        else:
            subscripts = [self.subscript(scope, length) for length in old.shape]
        if operator == "^=" and old.is_complex:
            operator = "+="
        if old.name in self.inputs and not old.is_complex:
            body = real(body)

        reductions = {"*=": ["prod"], "^=": ["max", "min"], "=": list(PREFIXES)}.get(
            operator, ["sum", "sum", "mean"]
        )
        reduction = self.random.choice(reductions)
        bare = {subscript for subscript in subscripts if subscript in scope.covers}
        body, bound = reducible(reduction, body, scope.points // scope.only(bare).points)
        bound = old.bound * bound if operator == "*=" else old.bound + bound
        target = replace(old, bound=bound, is_complex=old.is_complex or body.is_complex)
        return self.write(target, subscripts, body, f"({PREFIXES[reduction]})", operator, clauses=clauses)

    def stencil(self, source):
        """A statement in which the range of one index has to be inferred."""
        if not source.shape:
            return self.formula(source)
        axis = self.random.randrange(len(source.shape))
        length = source.shape[axis]
        others = list(INDEX_NAMES[3 : 2 + len(source.shape)])

        def around(subscript):
            return [*others[:axis], subscript, *others[axis:]]

        def at(subscript):
            return source.at(around(subscript))

        def weighted(subscript, width, weight="k"):
            term = multiply(at(subscript), self.new_input([width]).at([weight]))
            return replace(term, bound=term.bound * width)

        width = self.random.randint(1, min(length, 3))
        kinds = ["valid", "strided", "same", "full", "reverse", "pool", "wrap", "split"]
        kind = self.random.choice(kinds + ["difference"] * (length > 1) + ["centred"] * (length > 2))
        subscript, prefix, clauses = "i", "", []
        match kind:
            case "valid":
                body, lengths = weighted("i+k", width), [length - width + 1]
            case "strided":
                body, lengths = weighted("2*i+k", width), [(length - width) // 2 + 1]
            case "same":
                body, lengths = weighted("pad(i+k-1, 1)", 3), [length]
            case "full":
                body, lengths, subscript = (
                    weighted(f"pad(i-k, {width - 1})", width),
                    [length + width - 1],
                    "i+_",
                )
            case "reverse":
                body, lengths, subscript = self.function_of(at("-i")), [length], "i+_"
            case "pool":
                padded = (
                    f"pad(2*i+k-1, 1, value={-1 - math.ceil(source.bound) if source.is_complex else '-inf'})"
                )
                body, lengths, prefix = real(at(padded)), [(length + 1) // 2], "(max)"
                clauses = ["k in range(3)"]
            case "wrap":
                body, lengths = weighted(f"{self.random.choice(['mod', 'clamp'])}(i+k)", 3, "k+1"), [length]
                clauses = [f"i in range(size({source.name}, {axis}))", "k in range(-1, 2)"]
            case "split":
                part = self.random.choice([part for part in range(1, length + 1) if length % part == 0])
                body, lengths, subscript = self.function_of(at("(i,k)")), [part, length // part], "k,i"
                clauses = [f"k in range({part})"]
            case "difference":
                body, lengths = add(self.function_of(at("i+1")), at("i"), "-"), [length - 1]
            case "centred":
                body = add(multiply(at("i-1"), self.function_of(at("i+1"))), at("i"))
                lengths, subscript = [length - 2], "i+_"
        shape = [*source.shape[:axis], *lengths, *source.shape[axis + 1 :]]
        target = self.target(source, shape, body.bound, body.is_complex)
        return self.write(target, around(subscript), body, prefix, clauses=clauses)

    def idiom(self, source):
        """A form that chance would seldom put together."""
        if not source.shape:
            return self.product(source)
        kind = self.random.choice(["softmax", "norm", "winner", "mask", "einstein", "local ellipsis"])
        scope, load = self.read(source, ellipsis=False)
        every = scope.named
        index = self.random.choice(every)
        rest = [other for other in every if other != index]
        kept, prefix, tail, bound = rest, "", "", load.bound * scope.length(index) + 1
        match kind:
            case "softmax":
                logit = real(load).text
                body, kept, bound = Term(f"exp({logit} - logsumexp[{index}]({logit}))"), every, 1
            case "norm":
                distance = add(load, self.new_load(scope, [index]), "-")
                body, prefix, tail = Term(f"abs2({distance.text})"), "(+)", "|> sqrt"
                bound += scope.length(index)
            case "winner":
                scores = self.new_input(source.shape, is_complex=False).at(every)
                winner = Array(self.name("K"), scope.shape(rest))
                self.write(winner, rest, scores, self.random.choice(["(argmax)", "(argmin)"]))
                chosen = winner.at(rest).text if rest else f"${winner.name}"
                body = source.at([chosen if other == index else other for other in every])
                bound = source.bound
            case "mask":
                scores = self.new_input(source.shape, is_complex=False).at(every)
                mask = Array(self.name("B"), scope.shape(rest))
                self.write(mask, rest, Term(f"{scores.text} > 0.1"), self.random.choice(["(&)", "(|)"]))
                body = replace(load, text=f"where({mask.at(rest).text}, {load.text}, {scores.text})")
                kept = every
            case "einstein":
                weights, bias = self.new_input(scope.covers[index]), self.new_input(scope.shape(rest))
                body, prefix = add(multiply(load, weights.at([index])), bias.at(rest)), "@tensor"
            case "local ellipsis":
                whole = source.at([every[0], "..."])
                body = add(whole, replace(whole, text=f"mean[...]({whole.text})"), "-")
                body = add(body, replace(whole, text=f"({whole.text}/2)"))
                target = self.target(source, source.shape, body.bound, body.is_complex)
                return self.write(target, [every[0], "..."], body)
        target = self.target(source, scope.shape(kept), bound, body.is_complex)
        return self.write(target, kept, body, prefix, tail=tail)


def _unbracketed(text):
    depth = 0
    for character in text[:-1]:
        depth += (character == "(") - (character == ")")
        if depth == 0:
            return text
    return text[1:-1] if text.startswith("(") else text
