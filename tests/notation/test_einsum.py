"""Einsum strings and networks."""

import pytest

from tensorcalc.errors import InputError
from tensorcalc.notation import einsum_source, format_source, network_source, parse
from tests.notation.support import printed, refusal


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ij,jk->ik", "y[i,k] := x0[i,j] * x1[j,k]"),
        (" i j , j k -> k i ", "y[k,i] := x0[i,j] * x1[j,k]"),
        ("ba", "y[a,b] := x0[b,a]"),
        ("a,B", "y[B,a] := x0[a] * x1[B]"),
        ("ii", "y := x0[i,i]"),
        (",i->i", "y[i] := x0 * x1[i]"),
        ("->", "y := x0"),
        ("i...j,j", "y[...,i] := x0[i,...,j] * x1[j]"),
        ("i->...i", "y[i] := x0[i]"),
        ("αy,y->α", "y[α] := x0[α,y] * x1[y]"),
        ("01,1->0", "y[i0] := x0[i0,i1] * x1[i1]"),
        ("×·,·_->×_", "y[i0,i2] := x0[i0,i1] * x1[i1,i2]"),
        ("ªa≔->ª", "y[i0] := x0[i0,a,i1]"),
    ],
)
def test_einsum_strings(text, expected):
    assert printed(text) == expected


def test_an_empty_einsum_string_is_one_scalar():
    assert format_source(einsum_source("")) == "y := x0"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("ij->k", "'k'"),
        ("i.j->i", "`...`"),
        ("...i...->i", "once"),
        ("i->i->i", "`->`"),
        ("ij->i,j", "one output"),
        ("a + b", "neither"),
        ("(ij)k->ijk", "neither"),
    ],
)
def test_bad_einsum_strings(text, words):
    assert words in refusal(text)


def test_any_labels_become_distinct_names():
    labels = [0, "i0", "0", -1, (1, 2), "for", "end", "_", "...", "x1", "a b", None, "k'", "ª", "a"]
    source = network_source([labels, []], ["a", "a"])
    assert len(source.statements[0].reduced) == len(labels) - 1
    assert format_source(source).startswith("y[a,a] := x0[")
    assert parse(format_source(source)) == source


@pytest.mark.parametrize(
    ("inputs", "output", "words"),
    [([["i"]], ["j"], "'j'"), ([], [], "at least one"), ([[["i"]]], [], "hashable"), ([1], [], "hashable")],
)
def test_bad_networks(inputs, output, words):
    with pytest.raises(InputError, match=words):
        network_source(inputs, output)
