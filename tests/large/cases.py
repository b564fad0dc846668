"""A generated program at one set of sizes: its inputs, its options, and the calls to make."""

import math
import random
from dataclasses import dataclass

import numpy as np

from tests.large.formulas import Assignment, Index, walk
from tests.large.generator import FAMILIES, Program, family_of, generate

_DERIVATIVES = ("value_and_grad", "contract_grad", "vjp", "jvp", "derive", "derive", None)
#: A point of a matrix product costs the oracle about this much less than one of another loop.
_DISCOUNT = 32


@dataclass(frozen=True)
class Case:
    seed: int
    program: Program
    sizes: dict
    inputs: dict
    #: Names of functions of the package.
    calls: tuple
    wrt: tuple
    order: str | None
    #: The memory beyond its results that a call may take, if that is limited.
    spare_bytes: int | None

    def __str__(self):
        lines = [f"seed {self.seed} ({family_of(self.seed)})", self.program.text]
        for name, value in self.inputs.items():
            if not isinstance(value, np.ndarray):
                lines.append(f"  {name} = {value!r}")
                continue
            odd = np.argwhere(~np.isfinite(value))[:3].tolist()
            specials = "".join(f", {value[tuple(place)]} at {place}" for place in odd)
            layout = self.program.inputs[name].layout
            lines.append(
                f"  {name}: {value.dtype} {value.shape}, {layout}, strides {value.strides}{specials}"
            )
        return "\n".join(lines)


def _small_sizes(program, choices):
    """Sizes at which naive loops over all the indices of each statement are quick."""
    assignments = [each for each in program.statements if isinstance(each, Assignment)]
    nests = [{node for node in walk(*each.roots) if isinstance(node, Index)} for each in assignments]
    sizes = {
        each: max(each.least, choices.choice([0, *[1, 2, 3, 4, 5] * 8])) for each in program.demands.variables
    }
    while max(sizes.values(), default=1) > 1 and any(
        math.prod(i.length.of(sizes) for i in nest) > 1000 for nest in nests
    ):
        sizes[max(sizes, key=sizes.get)] -= 1
    return sizes


def cases(seed, is_small=False):
    """The seed's program at one to three sizes. Dtypes, layouts and options stay, so plans may be shared."""
    program, family = generate(seed), FAMILIES[family_of(seed)]
    choices = random.Random(f"sizes {seed}")

    def draw():
        if is_small:
            return _small_sizes(program, choices)
        return program.demands.sizes(choices, choices.choice(family.points), choices.choice([1, _DISCOUNT]))

    all_sizes = [draw()]
    for _ in range(choices.choice([0, 0, 0, 0, 0, 1, 1, 2])):
        all_sizes.append(
            program.demands.neighbours(choices, all_sizes[0]) if choices.random() < 0.6 else draw()
        )

    derivative = family.favoured if choices.random() < 0.35 else choices.choice(_DERIVATIVES)
    variables = [name for name, each in program.inputs.items() if each.is_value and each.array.kind != "b"]
    wrt = variables if choices.random() < 0.7 else choices.sample(variables, min(len(variables), 1))
    calls = [derivative] if derivative and wrt else []
    calls = ["contract", *calls] if not calls or choices.random() < 0.6 else calls
    order = choices.choice([None, None, None, "C"])
    share = 10 ** choices.uniform(-0.5, 1.3) if choices.random() < family.limited else None
    spoilable = [
        name
        for name in variables
        if program.inputs[name].may_be_spoilt and program.inputs[name].array.kind in "fc"
    ]

    for number, sizes in enumerate(all_sizes):
        specials = {}
        for _ in range(choices.choice([1, 1, 1, 3]) if spoilable and choices.random() < family.spoilt else 0):
            # A lone one shows a position that is skipped. Several are likelier to hit one that is mishandled.
            copies = [choices.choice(family.specials)] * choices.choice([1, 1, 6])
            specials.setdefault(choices.choice(spoilable), []).extend(copies)
        inputs = {
            # The stream that lays an array out is the same at every size.
            name: each.make(
                np.random.default_rng([seed, place, number]),
                np.random.default_rng([seed, place]),
                sizes,
                specials.get(name, ()),
            )
            for place, (name, each) in enumerate(program.inputs.items())
        }
        spare = share and int(share * program.demands.points(sizes, _DISCOUNT))
        yield Case(seed, program, sizes, inputs, tuple(calls), tuple(wrt), order, spare)
