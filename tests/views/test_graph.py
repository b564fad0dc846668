"""graph, and what a notebook shows."""

import os
import re
import shutil
from xml.etree import ElementTree

import pytest

import tensorcalc as tc

STEP = "M[a,A,c,C] := T[x,a,z,b]*T[x,c,w,b]*T[w,C,y,B]*T[z,A,y,B]"
LAYERS = "h[n,j] := W[j,i]*x[n,i] |> relu(_ + b[j]); o[n] := v[j]*h[n,j]; loss := (o[n] - y[n])^2"

needs_graphviz = pytest.mark.skipif(
    not shutil.which("dot") and not os.environ.get("CI"), reason="Graphviz is not installed"
)


def tensors(picture):
    return sorted(re.findall(r'^  t\d+ \[label="([^"]*)"', str(picture), re.MULTILINE))


def drawn_text(picture, path):
    picture.save(path)
    return [node.text for node in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


def test_the_forward_part_is_the_default():
    assert tensors(tc.graph(LAYERS)) == sorted(["W", "x", "b", "h", "v", "o", "y", "loss"])
    assert "dashed" not in str(tc.graph(LAYERS))


def test_the_backward_part_looks_different_and_reads_the_forward_one():
    picture = tc.graph(LAYERS, grad=True)
    assert {"dloss", "dW", "db", "dv"} <= set(tensors(picture))
    assert tensors(picture).count("h") == 1
    colours = dict(re.findall(r'label="(\w+)".*fillcolor="([^"]*)"', str(picture)))
    assert colours["W"] == colours["h"] != colours["dW"] == colours["dloss"]


def test_a_derived_program_shows_the_backward_part():
    assert tensors(tc.graph(tc.derive("C[i,k] := A[i,j]*B[j,k]"))) == ["A", "B", "dA", "dB", "dC"]


@pytest.mark.parametrize(
    ("between", "shown"),
    [
        (["W", "o"], ["W", "h", "o"]),
        (("o", "W"), ["W", "h", "o"]),
        ({"loss", "v", "b"}, ["b", "h", "loss", "o", "v"]),
        (["W", "v"], ["W", "v"]),
        ("h", ["h"]),
    ],
)
def test_between_shows_just_what_lies_on_paths(between, shown):
    assert tensors(tc.graph(LAYERS, between=between)) == shown


def test_between_reaches_into_the_gradient():
    assert tensors(tc.graph(LAYERS, between=["dv", "dloss"], grad=True)) == ["dloss", "do", "dv"]


def test_each_assignment_of_a_name_is_a_node():
    assert tensors(tc.graph("x[i] := x[i]^2; x[i] += 1")) == ["x", "x", "x"]


def test_a_network_has_a_node_a_factor_and_an_edge_an_index():
    text = str(tc.graph(STEP, view="network"))
    assert text.count('label="T"') == 4
    assert sorted(re.findall(r'-- n\d+ \[label="(\w)"', text)) == sorted("xbzwyB")
    assert text.count(" -- ") == 10


def test_an_index_on_three_tensors_is_a_dot_and_a_trace_is_a_loop():
    assert str(tc.graph("s := a[i]*b[i]*c[i]", view="network")).count('shape="point"') == 1
    assert "n0 -- n0" in str(tc.graph("s := A[i,i]", view="network"))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [({"between": ["W", "q"]}, "q, which is not a tensor"), ({"view": "tree"}, "'flow' or 'network'")],
)
def test_bad_options(keywords, message):
    with pytest.raises(tc.InputError, match=message):
        tc.graph(LAYERS, **keywords)


def test_a_network_needs_a_product():
    with pytest.raises(tc.InputError, match="products"):
        tc.graph("(max) s := x[i]", view="network")


def test_dot_needs_nothing_installed_and_pictures_say_what_they_need(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    picture = tc.graph("μ[i] := x[i]")
    picture.save(tmp_path / "g.dot")
    assert (tmp_path / "g.dot").read_text(encoding="utf-8") == str(picture)
    assert picture._repr_svg_() is None
    with pytest.raises(tc.TensorCalcError, match="Graphviz"):
        picture.save(tmp_path / "g.png")
    with pytest.raises(tc.InputError, match=r"\.dot, \.svg or \.png"):
        picture.save(tmp_path / "g.jpg")
    assert [path.name for path in tmp_path.iterdir()] == ["g.dot"]


@needs_graphviz
@pytest.mark.parametrize("view", ["flow", "network"])
@pytest.mark.parametrize("grad", [False, True])
def test_any_name_is_drawn_as_text(tmp_path, view, grad):
    picture = tc.graph("graph[i'] := node[i',edge]*μ[edge]*strict[edge]", view=view, grad=grad)
    assert {"node", "μ", "strict"} <= set(drawn_text(picture, tmp_path / "g.svg"))


@needs_graphviz
def test_operators_are_drawn_as_written(tmp_path):
    statement = "y[i] := (a[i] < 0) & (lt[i] > 0)"
    assert statement in drawn_text(tc.graph(statement), tmp_path / "g.svg")


@needs_graphviz
def test_png_and_notebook_pictures(tmp_path):
    picture = tc.graph(LAYERS, grad=True)
    picture.save(str(tmp_path / "g.png"))
    assert (tmp_path / "g.png").read_bytes().startswith(b"\x89PNG")
    assert "<svg" in picture._repr_svg_()


@pytest.mark.parametrize(
    ("source", "mathematics"),
    [
        ("C[i,k] := A[i,j]*B[j,k]", r"C_{i, k} &= \sum_{j} A_{i, j} \, B_{j, k}"),
        ("y[i] := W[i,j]*x[j] |> _ + b[i]", r"\left(\sum_{j} W_{i, j} \, x_{j}\right) + b_{i}"),
        ("(max) s := a[i] - b[i]", r"s &= \max_{i} \left(a_{i} - b_{i}\right)"),
        ("n := x[i]^2 |> sqrt", r"\sqrt{\sum_{i} {x_{i}}^{2}}"),
        ("y[i'] := a_b[i']/(1 - c)", r"y_{i'} &= \frac{\mathit{a\_b}_{i'}}{1 - c}"),
        ("y[i] := (-2)^i (i in range(4))", r"{\left(-2\right)}^{i} \qquad \left(0 \le i \lt 4\right)"),
        ("s := a - (b - c)", r"a - \left(b - c\right)"),
        ("y[i+k] := x[i]*w[k]", r"y_{i + k} &= \sum_{i, k} x_{i} \, w_{k}"),
        ("s := 3*2^n*(1/3)", r"3 \cdot {2}^{n} \cdot \frac{1}{3}"),
        ("Y[i,j] := funm(A[i,j], sin) |> 2*_", r"2 \, \operatorname{funm}_{i, j}\left(A_{i, j}, "),
        ("Y[i,j] := A[i,j] |> funm[i,j](_, sin)", r"\left(A_{i, j}, \operatorname{sin}\left(\mathit{\_}"),
        ("frac := end", r"\mathit{frac} &= \mathit{end}"),
    ],
)
def test_a_program_is_typeset_with_its_sums_explicit(source, mathematics):
    assert mathematics in tc.compile(source)._repr_latex_()
