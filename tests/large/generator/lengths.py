"""Symbolic lengths, and the choice of sizes that puts a program's largest loop beside a threshold."""

import math
from dataclasses import dataclass

from tests.large import formulas

_SHORT = (1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 9, 11, 13)
#: Vector widths, tiles, blocks and the pieces of long sums all have one of these lengths.
_ROUND = (8, 16, 24, 32, 48, 64, 128, 192, 256, 384, 512, 1024, 4096, 8192)
_LONGEST = 2**21


@dataclass(eq=False)
class Variable:
    """A length that is free to choose."""

    least: int = 0
    choices: tuple = ()

    def of(self, sizes):
        return sizes[self]

    def forbid_zero(self):
        self.least = max(self.least, 1)


@dataclass(frozen=True, eq=False)
class Derived:
    """A length that follows from others. It is positive if they all are."""

    function: object
    operands: tuple = ()

    def of(self, sizes):
        return self.function(*[each.of(sizes) for each in self.operands])

    def forbid_zero(self):
        for each in self.operands:
            each.forbid_zero()


def derived(function, *operands):
    return Derived(function, operands)


def fixed(length):
    return Derived(lambda: length)


@dataclass(frozen=True)
class Demands:
    """The loops that the oracle runs for a program, each as a tuple of lengths."""

    variables: tuple
    loops: tuple
    #: Summed products of two arrays, whose points are much cheaper than those of other loops.
    products: tuple

    @classmethod
    def of(cls, statements, inputs, variables):
        loops, products = [each.array.shape for each in inputs], []

        def visit(formula, summed=()):
            parts = [part for part, _ in formulas.factors(formula)]
            if isinstance(formula, formulas.Reduce):
                loops.append(_lengths(formulas.free(formula)))
                visit(formula.children[0], formula.indices if formula.reduction == "sum" else ())
            elif summed and len(parts) > 1:
                held = []
                for part, gone in zip(parts, formulas.summing_steps(parts, summed), strict=True):
                    visit(part)
                    held = list(dict.fromkeys([*held, *formulas.free(part)]))
                    products.append(_lengths(held))
                    held = [index for index in held if index not in gone]
                    loops.append(_lengths(held))
            else:
                loops.append(_lengths(formulas.free(formula)))
                for child in formula.children:
                    visit(child)

        for statement in statements:
            if isinstance(statement, formulas.Decomposition):
                sides = (*statement.batch, *statement.rows, *statement.columns, *statement.further)
                loops.append(_lengths(sides))
                continue
            visit(statement.body, statement.reduced if statement.reduction == "sum" else ())
            loops += [statement.target.shape, _lengths(formulas.free(*statement.subscripts))]
            if statement.reduction != "sum":
                loops.append(_lengths(formulas.free(statement.body, *statement.subscripts)))
        return cls(tuple(variables), tuple(set(loops)), tuple(set(products)))

    def points(self, sizes, discount=1):
        """The points of the largest loop. An empty axis counts as 1, or nothing would limit the others."""

        def most(loops):
            return max([math.prod(max(each.of(sizes), 1) for each in loop) for loop in loops], default=1)

        return max(most(self.loops), most(self.products) / discount)

    def sizes(self, random, points, discount=1):
        """Lengths for which the largest loop has just fewer, or just more, than `points` points."""
        sizes = {each: random.choice(each.choices or [1]) for each in self.variables}
        free = [each for each in self.variables if not each.choices]
        random.shuffle(free)

        def longest(variable, limit):
            low, high = 1, _LONGEST
            while low < high:
                middle = (low + high + 1) // 2
                fits = self.points(sizes | {variable: middle}, discount) <= limit
                low, high = (middle, high) if fits else (low, middle - 1)
            return low

        for place, variable in enumerate(free):
            room = longest(variable, max(points, self.points(sizes, discount)))
            if place == len(free) - 1:
                sizes[variable] = room + random.choice([0, 1, 1])
            else:
                sizes[variable] = _some_length(random, room, len(free) - place)
        if free and random.random() < 0.04:
            variable = random.choice(free)
            sizes[variable] = variable.least
        return {variable: max(length, variable.least) for variable, length in sizes.items()}

    def neighbours(self, random, sizes):
        """Sizes so like `sizes` that a plan made for those may be used again."""
        moves = (-3, -1, 0, 0, 1, 2)
        return {
            each: length + random.choice(moves) if length > 8 and not each.choices else length
            for each, length in sizes.items()
        }


def _lengths(indices):
    return tuple(index.length for index in indices)


def _some_length(random, room, left):
    """A length of at most `room`, which usually leaves a fair share of it to the `left` - 1 others."""
    fair = room ** min(1, random.uniform(0.5, 2.5) / left)
    match random.choice(["short", "round", "round", "any"]):
        case "short":
            length = random.choice(_SHORT)
        case "round" if fair > 5:
            length = min(_ROUND, key=lambda each: abs(math.log(each / fair))) + random.choice([-1, 0, 1])
        case _:
            length = round(fair)
    return min(length, room)
