"""Any string is either a program that prints and reads back, or a refusal whose offers parse."""

import random
import warnings

import pytest

from tensorcalc.errors import TensorCalcError, TensorCalcWarning
from tensorcalc.notation import format_source, parse
from tests.notation.support import offers

SCRAPS = [
    *"[](),;+-*/^%&|~<>=$_'.:#@!?\\\"{} \n\t\0²−·∈≔é\u0301\ud800",
    *["...", ":=", "|>", "<|", " in ", "range(", "given ", "return ", "real ", "for", "2j", "1e", "0x", "i"],
]
ATOMS = ["a", "$i", "i", "j", "k", "0", "1", "2", "-2", "0.0", "2j", "pi", "$pi", "im", "inf", "True"]
SUBSCRIPTS = [
    *"ijk" * 6,
    *["0", "-1", "$a", "2j", "i+k", "-2*(i-1)", "I[k]", "(i,j)", "...", "mod(i-1)", "pad(j,a,value=-1)"],
]
OPERATORS = [*"+-**" * 4, "/", "^", "//", "%", "<", "==", "&", "|"]
TARGETS = ["s", "s", "pi", "y[i]", "y[i]", "x[i,j]", "y[i+_,_]", "y[I[k] in range(a),i]", "y[i+k]", "y[...]"]


def expression(rng, depth, atoms=ATOMS):
    kind = rng.randrange(10) if depth else rng.randrange(3)
    if kind == 0:
        return rng.choice(atoms)
    if kind < 3:
        return f"{rng.choice('xAB')}[{','.join(rng.choices(SUBSCRIPTS, k=rng.randint(1, 2)))}]"
    inner = expression(rng, depth - 1, atoms)
    if kind < 7:
        return f"{inner} {rng.choice(OPERATORS)} {expression(rng, depth - 1, atoms)}"
    return rng.choice(["", "", "-", "~", "exp", "conj", "abs2", "sum[j]", "max[k]"]) + f"({inner})"


def program(rng):
    def sometimes(*options):
        return rng.choice(options) if rng.random() < 0.2 else ""

    return "\n".join(
        sometimes("@tensor ", "@tullio ")
        + sometimes("(+) ", "(max) ", "(*) ", "(argmin) ")
        + f"{rng.choice(TARGETS)} {sometimes('=', '+=', '*=', '^=') or ':='} {expression(rng, 3)}"
        + sometimes(" |> sqrt", f" |> _ * {expression(rng, 1, ['_', 'b'])} |> c + _")
        + sometimes(" (k in range(3))", " (j in range(-a, size(x, 0)))")
        for _ in range(1 + (rng.random() < 0.2))
    )


def damaged(rng):
    text = program(rng)
    for _ in range(rng.randint(1, 2)):
        place = rng.randrange(len(text) + 1)
        text = text[:place] + rng.choice(SCRAPS) + text[place + rng.randrange(3) :]
    return text


def noise(rng):
    return "".join(rng.choices(SCRAPS + ATOMS, k=rng.randrange(8)))


@pytest.mark.parametrize(("generate", "least_accepted"), [(program, 150), (damaged, 5), (noise, 20)])
def test_random_text(generate, least_accepted):
    rng = random.Random(0)
    accepted = 0
    for _ in range(600):
        text = generate(rng)
        try:
            with warnings.catch_warnings(action="ignore", category=TensorCalcWarning):
                sources = [parse(text)]
            accepted += 1
        except TensorCalcError as error:
            sources = [parse(offer) for offer in offers(str(error))]
        for source in sources:
            assert parse(format_source(source)) == source, text
    assert accepted >= least_accepted
