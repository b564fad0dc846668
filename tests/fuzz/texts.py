"""What any text must come to: a refusal, or a program that prints, reads back, derives and runs."""

import warnings
from contextlib import suppress

import numpy as np

import tensorcalc as tc
from tensorcalc.interface.program import as_parsed

_MOST_WORK = 10**5


def check(text):
    for read in (tc.compile, tc.from_julia) if "@" in text else (tc.compile,):
        with suppress(tc.TensorCalcError), warnings.catch_warnings():
            warnings.simplefilter("ignore", tc.TensorCalcWarning)
            _check_program(read(text))


def _check_program(program):
    with warnings.catch_warnings():
        warnings.simplefilter("error", tc.TensorCalcWarning)  # no text of ours may give one
        try:
            assert tc.compile(str(program)) == program
        except tc.TensorCalcError as error:
            raise AssertionError("the printed program is refused") from error
        with suppress(tc.TensorCalcError):
            tc.derive(program)
    program._repr_latex_()
    str(tc.graph(program))
    inputs = _inputs(program)
    plan = tc.explain(program, inputs)
    if plan.flops < _MOST_WORK and plan.peak_bytes < _MOST_WORK:
        tc.contract(program, inputs)
        tc.contract_grad(program, inputs)


def _inputs(program):
    """Arrays that are likely to fit."""
    usage, inputs = as_parsed(program).usage, {}
    for name in program.inputs:
        shape = (2,) * min(len(usage.subscripts.get(name, "i")), 8)
        is_number = name in usage.values and name not in usage.static
        dtype = bool if name in usage.booleans else float if is_number else int
        inputs[name] = np.ones(shape, dtype)
    return inputs
