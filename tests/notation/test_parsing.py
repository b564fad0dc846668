"""What a text means."""

import math

import pytest

from tensorcalc.language.expressions import (
    ELLIPSIS,
    Boundary,
    Call,
    Constant,
    Group,
    Index,
    Load,
    Reduce,
    Size,
    Tensor,
)
from tensorcalc.language.functions import FUNCTIONS
from tensorcalc.language.syntax import REDUCED_VALUE, Axis, Clause, ZerosLike
from tensorcalc.notation import format_expression, parse, parse_expression
from tests.notation.support import printed, statement


def load(name, *subscripts):
    return Load(Tensor(name), subscripts)


def call(function, *arguments):
    return Call(function, arguments)


a, b, c, d = map(load, "abcd")
i, j, k = map(Index, "ijk")
one, two = Constant(1), Constant(2)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a - b + c", call("add", a, call("negative", b), c)),
        ("a + (b + c)", call("add", a, call("add", b, c))),
        ("a*b*c", call("multiply", a, b, c)),
        ("a*b/c*d", call("multiply", call("divide", call("multiply", a, b), c), d)),
        ("a // b % c", call("remainder", call("floor_divide", a, b), c)),
        ("-2", Constant(-2)),
        ("-2^a", call("negative", call("power", two, a))),
        ("a^b^-c", call("power", a, call("power", b, call("negative", c)))),
        ("-a*b", call("multiply", call("negative", a), b)),
        ("a - 1", call("add", a, call("negative", one))),
        ("a < b <= c", call("logical_and", call("less", a, b), call("less_equal", b, c))),
        ("a | b & ~c", call("logical_or", a, call("logical_and", b, call("logical_not", c)))),
        ("maximum(a, b, c)", call("max", call("max", a, b), c)),
        ("ifelse(a, b, c)", call("where", a, b, c)),
        ("pow(a, b)", call("power", a, b)),
        ("square(a)", call("power", a, two)),
        ("negative(a)", call("negative", a)),
        ("π", Constant(math.pi)),
        ("$pi", load("pi")),
        ("im", Constant(1j)),
        ("2.5j", Constant(2.5j)),
        ("-inf", Constant(-math.inf)),
        ("1_000", Constant(1000)),
        ("0x1e", Constant(30)),
        (".5e1", Constant(5.0)),
        ("True", Constant(True)),
        ("size(A, -1)", Size(Tensor("A"), -1)),
    ],
)
def test_expressions(text, expected):
    assert parse_expression(text) is expected


def test_every_derivative_formula_parses():
    for formula in filter(None, (text for row in FUNCTIONS.values() for text in row.derivatives)):
        expression = parse_expression(formula)
        assert parse_expression(format_expression(expression)) is expression


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-1", Constant(-1)),
        ("$c", c),
        ("2j", call("multiply", two, j)),
        ("2e+1", call("add", call("multiply", two, Index("e")), one)),
        ("i′", Index("i'")),
        ("in", Index("in")),
        ("I[i]+k", call("add", load("I", i), k)),
        ("(i,j)", Group((i, j))),
        ("(i)", i),
        ("...", ELLIPSIS),
        ("mod(i)", Boundary("mod", i)),
        ("pad(i)", Boundary("pad", i)),
        ("pad(i, a)", Boundary("pad", i, (a, a))),
        ("pad(i, 1, 2, value=-inf)", Boundary("pad", i, (one, two), Constant(-math.inf))),
    ],
)
def test_subscripts(text, expected):
    assert statement(f"s := x[{text}]").body is load("x", expected)


def test_axes_of_a_target():
    assert statement("y[_, i+_, I[k] in range(c), (j,k)] := x[i,j]").axes == (
        Axis(Constant(0), one),
        Axis(i, from_first=True),
        Axis(load("I", k), c),
        Axis(Group((j, k))),
    )


def test_clauses():
    assert statement("y[i] := k*i (k in range(2), i in range(-1, c))").clauses == (
        Clause(k, Constant(0), two),
        Clause(i, Constant(-1), c),
    )


@pytest.mark.parametrize(
    ("text", "reduction", "reduced"),
    [
        ("y[i] := A[k,i,j]", "sum", (k, j)),
        ("y[i] := A[...,i]", "sum", (ELLIPSIS,)),
        ("y[i] := sum[j](A[i,j]) (j in range(2))", "sum", ()),
        ("(+) y[i] := x[i] (k in range(2))", "sum", (k,)),
        ("s := k (k in range(2))", "sum", (k,)),
        ("(&) y[i] ^= A[i,j]", "all", (j,)),
        ("@tullio y[i] *= A[i,j]", "prod", (j,)),
        ("y[i] *= x[i]", "sum", ()),
        ("y[i+k] := x[i]*w[k]", "sum", ()),
    ],
)
def test_implied_indices(text, reduction, reduced):
    assert (statement(text).reduction, statement(text).reduced) == (reduction, reduced)


def test_a_local_index_hides_an_outer_one():
    assert statement("p[k] := max[k](x[k])").body is Reduce("max", (k,), load("x", k))


def test_a_bare_name_is_a_position_only_if_it_is_an_index():
    assert statement("y[i] := i*j*$i").body is call("multiply", i, load("j"), load("i"))


@pytest.mark.parametrize("text", ["s := x[i] |> log |> _/2", "s := _/2 <| log <| x[i]"])
def test_finalisers_compose(text):
    assert statement(text).finaliser is call("divide", call("log", REDUCED_VALUE), two)


def test_zeros_like():
    assert statement("Z := zeros_like(A)") == ZerosLike("Z", "A")


@pytest.mark.parametrize(
    ("text", "inputs", "optional"),
    [
        ("y[I[i] in range(n)] := b*x[$c,i] (i in range(size(A,0)))", "I n b x c A", ""),
        ("t[i] := x[i]; x[i] := t[i]*w[i]", "x w", ""),
        ("y[i] += x[i]", "y x", ""),
        ("y[i] = x[i]*y[i]", "y x", ""),
        ("y[i] = x[i]; s := y[i]", "x", "y"),
        ("given w, x; y[i] = x[i]", "w x", ""),
        ("Z := zeros_like(A); Z[i] = x[i]", "A x", ""),
        ("y[i] := _ + b[i] <| W[i,j]", "b W", ""),
        ("given real; s := 1", "", ""),
        ("given real; s := real", "real", ""),
        ("given real,; s := 1", "real", ""),
        ("given := 1; return := given*x", "x", ""),
        ("given A\nreturn A", "A", ""),
    ],
)
def test_inputs(text, inputs, optional):
    for source in parse(text), parse(printed(text)):
        assert (source.inputs, source.optional_targets) == (tuple(inputs.split()), tuple(optional.split()))


def test_outputs():
    assert parse("a := x; b := a").outputs == ("b",)
    assert parse("a := x; b := a; return (a, x)").outputs == ("a", "x")


def test_locations():
    parsed = statement("t := 1\r\ny[i] ≔ x[I[i]] ** size(x, 0)  # note")
    shown = {node: place.text[place.start : place.stop] for node, place in parsed.locations.items()}
    assert shown == {
        load("y", i): "y[i]",
        load("I", i): "I[i]",
        load("x", load("I", i)): "x[I[i]]",
        Size(Tensor("x"), 0): "size(x, 0)",
    }


CLEAN = "t[i,i'] := A[i,k]*A[i',k]^2 (k in range(2))\ns := t[i,j] - t[j,i]"


@pytest.mark.parametrize(
    "pasted",
    [
        CLEAN.replace("\n", "\r\n") + "\r\n",
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        CLEAN.replace(" ", "\t"),
        CLEAN.replace(" ", "\u00a0"),
        "\n\n    " + CLEAN.replace("\n", "\n\n    ") + "\n  ",
        CLEAN.replace("\n", ";\n") + ";",
        CLEAN.replace("-", "−").replace("*", "×"),
        CLEAN.replace("*", "·").replace(":=", "≔"),
        CLEAN.replace(" in ", "∈"),
        CLEAN.replace("'", "’"),
        CLEAN.replace("^", "**"),
        CLEAN.replace("A", "𝐴"),
        "# a (title; with [signs\n" + CLEAN.replace("\n", "  # why ) not\n"),
        CLEAN.replace(" - ", " -  # goes on\n\n  "),
        CLEAN.replace(" - ", "\n  # aside\n  - "),
        CLEAN.replace(" := ", " :=\n  "),
        CLEAN.replace(",", ",\n"),
        CLEAN.replace(" (k", "\n(k"),
    ],
)
def test_pasted_text_reads_as_clean_text(pasted):
    assert parse(pasted) == parse(CLEAN)
