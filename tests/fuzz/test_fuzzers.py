"""The fuzzers' checks still run, and what they have found stays mended."""

import pytest

from tests.fuzz import executors, programs, texts


def test_a_program_on_every_executor():
    assert list(programs.faults(7)) == []


def test_a_wrong_gradient_is_a_fault():
    def doubled(case):
        results, gradients = executors.plain(case)
        return results, [2 * each for each in gradients]

    assert [name for name, _ in programs.faults(7, [doubled, executors.plain, doubled])] == ["doubled"] * 2


@pytest.mark.parametrize("seed", [211243125, 211243158, 953559985])
def test_the_terms_of_a_scattered_minimum_are_multiplied_in_one_order(seed):
    assert list(programs.faults(seed, [executors.plain, executors.derived_text])) == []


def test_a_text_that_fails_with_another_error_is_a_fault(monkeypatch):
    monkeypatch.setattr("tensorcalc.contract_grad", lambda *arguments: 1 / 0)
    texts.check("y := (")
    with pytest.raises(ZeroDivisionError):
        texts.check("y[i] := x[i+k]*w[k]")
