"""Printed programs read back the same."""

import json
import math
from pathlib import Path

import pytest

from tensorcalc.language.expressions import Call, Constant, Index, Load, Reduce, Tensor
from tensorcalc.language.syntax import Assignment, Axis, Clause, Source
from tensorcalc.notation import format_expression, format_source, format_statement, network_source, parse
from tests.notation.support import printed

TULLIO = json.loads((Path(__file__).parents[1] / "cases" / "tullio.json").read_text(encoding="utf-8"))

a, j, k = Load(Tensor("a")), Index("j"), Index("k")


@pytest.mark.parametrize("case", TULLIO, ids=lambda case: case["name"])
def test_tullio_sources(case):
    source = parse(case["source"])
    assert parse(format_source(source)) == source


@pytest.mark.parametrize(
    "text",
    [
        "given real A, B, dC\ndA[i,j] := dC[i,k] * B[j,k]\ndB[j,k] := A[i,j] * dC[i,k]\nreturn dA, dB",
        "given x\ns := x\nreturn s",
        "t := x\ns := t\nreturn t",
        "y[i+_] := x[2*i+k-1] * w[$n-1-k]^2 |> sqrt (k in range(-r, r + 1))",
        "Y[_,(i,j),I[e] in range(n+1)] := x[pad(i,p,value=-inf),mod(j-1),e]",
        "s := (a * b) * c / (d * e) - (a - b) + -a * b - -(a * b)",
        "s := (-2)^a + (a^b)^c + a^b^-c - -2",
        "s := where((a < b) & ~c | d, pi * im, -inf) + $pi",
        "y[pi,im] := 3.141592653589793 * 1j * x[pi,im] * $im",
        "@tullio (max) s := relu(w[j] * x[j])",
        "(+) y[i] *= A[i,j]",
        "(+) s := 1 (k in range(3))",
        "Z := zeros_like(A)",
    ],
)
def test_standard_spellings_are_kept(text):
    assert printed(text) == text


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (Call("add", (a, Constant(-1))), "a - 1"),
        (Call("add", (a, Constant(-0.0))), "a - 0.0"),
        (Call("power", (Constant(-1.5), a)), "(-1.5)^a"),
        (Call("multiply", (Call("negative", (a,)), a)), "-a * a"),
        (Call("multiply", (a, Constant(1 - 2j))), "a * (1.0 - 2j)"),
        (Call("multiply", (a, Constant(complex(0, math.inf)))), "a * (0.0 + inf * im)"),
        (Call("multiply", (a, Constant(math.nan))), "a * (inf - inf)"),
        (Call("divide", (j, Constant(2j))), "j / (2 * im)"),
        (Call("multiply", (Index("inf"), Constant(math.inf))), "inf * (1e308 * 10)"),
        (Call("logical_not", (Constant(False),)), "~False"),
        (Call("multiply", (k, Load(Tensor("k")))), "k * $k"),
        (Reduce("sum", (k,), Load(Tensor("k"))), "sum[k]($k)"),
        (Constant(10**30), "1e+30"),
    ],
)
def test_constructed_expressions(expression, expected):
    assert format_expression(expression) == expected


def test_an_index_named_after_a_scalar_elsewhere_is_renamed():
    first = Assignment("k", (), ":=", a)
    second = Assignment("y", (Axis(k),), ":=", Load(Tensor("x"), (k, Load(Tensor("k")))))
    text = format_source(Source((first, second), ("a", "x"), ("y",)))
    assert text == printed(text) == "k := a\ny[k'] := x[k',$k]"


def test_a_repeating_index_is_kept_apart_from_a_local_one():
    clause = Clause(k, Constant(0), Constant(3))
    text = format_statement(
        Assignment("s", (), ":=", Reduce("max", (k,), k), reduced=(k,), clauses=(clause,))
    )
    assert text == printed(text) == "(+) s := max[k](k) (k in range(3), k' in range(3))"


@pytest.mark.parametrize(
    "text",
    [
        "s := " + " + ".join(f"x{n}[i]" for n in range(3000)),
        "s := " + " * ".join(f"exp(x[i{n},i{n + 1}])" for n in range(3000)),
        "\n".join(f"t{n + 1}[i] := c{n} * t{n}[i]" for n in range(3000)),
        "s := " + "exp(" * 99 + "x[i]" + ")" * 99,
    ],
    ids=["sum", "product", "statements", "deepest"],
)
def test_long_programs(text):
    assert printed(text) == text.replace(" + ", "\n    + ")


def test_a_long_network():
    source = network_source([(n, n + 1) for n in range(3000)], (0, 3000))
    assert parse(format_source(source)) == source
