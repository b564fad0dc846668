"""Write the record of a release: `python -m tests.release.write NAME`, in a checkout of that release.

Each number is first checked another way: by the loop interpreter, NumPy, finite differences or a closed form.
"""

import pickle
from argparse import ArgumentParser
from functools import partial
from pathlib import Path

import numpy as np

import tensorcalc as tc
from tests.reference import differences, interpret
from tests.release.calls import PRODUCTS, calls, perform
from tests.release.cases import INPUTS, case, imaginary_too, real
from tests.release.compare import as_tuple, assert_same
from tests.release.encoding import as_json, decode, encode
from tests.release.programs import TOPICS
from tests.release.surface import surface

PROTOCOLS = pickle.HIGHEST_PROTOCOL + 1


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("name", help="the release's version or commit")
    path = Path(__file__).with_name("records") / f"{parser.parse_args().name}.json"
    if path.exists():
        parser.error(f"{path} exists, and a record is never written again")
    programs = {
        f"{topic}-{number}": record_program(case(each) if isinstance(each, str) else each, number)
        for topic, cases in TOPICS.items()
        for number, each in enumerate(cases)
    }
    record = {
        "surface": surface(),
        "programs": programs,
        "calls": {
            f"{call['function']}-{n}": record_call(call, expected)
            for n, (call, expected) in enumerate(calls())
        },
        "paths": {
            subscripts: record_path(source, subscripts, shapes) for source, subscripts, shapes in PRODUCTS
        },
    }
    path.write_text(as_json(encode(record), 3) + "\n")


def record_program(case, number):
    is_text = isinstance(case.source, str)
    program = tc.compile(case.source) if is_text else tc.network(*case.source)
    inputs = _stored({name: INPUTS[name] for name in program.inputs if name not in case.inputs} | case.inputs)
    oracle = partial(_on_wide_inputs, case.by_numpy or partial(interpret, case.source))
    record = {"source" if is_text else "network": case.source, "inputs": inputs, **_forms(program, number)}

    passed = _stored(inputs)
    result, expected = program(**passed), oracle(**inputs)
    assert_same(result, expected, types=False, tolerance=_rounding(inputs))
    for found, wanted in zip(as_tuple(result), as_tuple(expected), strict=True):
        assert found.dtype == (case.dtype or wanted.dtype)
    record["result"] = result
    if updated := [name for name in passed if encode(passed[name]) != encode(inputs[name])]:
        record["updated"] = updated

    # A program that reads no number, or whose result holds a NaN, has no gradient worth keeping.
    cotangent = _like(result) if case.gradients is None else None
    if case.gradients != {} and (gradients := tc.contract_grad(program, **inputs, cotangent=cotangent)):
        _check_gradients(case, oracle, inputs, cotangent, gradients)
        record |= {"cotangent": cotangent, "gradients": gradients}
        cotangent = np.ones_like(result) if cotangent is None else cotangent
        record["derived"] = _derived(case, program, number, oracle, inputs, cotangent, gradients)
    return record


def _forms(program, number):
    """The first program of a topic is pickled with every protocol, and every fifth one with one of them."""
    protocols = range(PROTOCOLS) if number == 0 else [number % PROTOCOLS] * (number % 5 == 0)
    pickles = [pickle.dumps(program, protocol).decode("latin-1") for protocol in protocols]
    forms = {"names": {"inputs": program.inputs, "outputs": program.outputs}, "printed": str(program)}
    return forms | ({"pickles": pickles} if pickles else {})


def _check_gradients(case, oracle, inputs, cotangent, gradients):
    if case.gradients:
        expected = case.gradients
    else:
        loss = differences.loss_of(oracle, cotangent)
        wide = _wide(inputs) | {name: _wide(inputs)[name] * 1.0 for name in gradients}
        expected = {name: differences.gradient(loss, wide, name) for name in gradients}
    _assert_near(gradients, expected, max(_rounding(inputs), differences.TOLERANCE))
    for name, gradient in gradients.items():
        dtype = np.asarray(inputs[name]).dtype
        assert gradient.dtype == (dtype if dtype.kind in "fc" else np.float64)


def _derived(case, program, number, oracle, inputs, cotangent, gradients):
    """Each order is checked as the gradient of the one before."""
    is_complex = any(map(np.iscomplexobj, [*inputs.values(), *as_tuple(cotangent)]))
    records = []
    for order in range(case.derivatives):
        derived = tc.derive(program, complex=is_complex)
        cotangents = dict(zip(derived.inputs[len(program.inputs) :], as_tuple(cotangent), strict=True))
        result = derived(**_stored(inputs), **cotangents)
        # The imaginary part of a real input's gradient is not specified.
        meant = tuple(
            each if np.iscomplexobj(inputs[name]) else np.real(each)
            for name, each in zip(gradients, as_tuple(result), strict=True)
        )
        _assert_near(dict(zip(gradients, meant, strict=True)), gradients, max(_rounding(inputs), 1e-9))
        real_parts = [place for place, each in enumerate(meant) if is_complex and not np.iscomplexobj(each)]
        records.append(
            {"complex": is_complex, **_forms(derived, number), "cotangents": cotangents, "result": result}
            | ({"real parts": real_parts} if real_parts else {})
        )
        if order + 1 < case.derivatives:
            # The loop interpreter has no decompositions. The derived text itself has just been checked.
            oracle = derived if case.by_numpy else partial(interpret, str(derived))
            cotangent = _like(meant if len(meant) > 1 else meant[0], seed=10 * (order + 1))
            program, inputs = derived, inputs | cotangents
            gradients = tc.contract_grad(program, **inputs, cotangent=cotangent)
            _check_gradients(case, oracle, inputs, cotangent, gradients)
    return records


def record_call(call, expected):
    result = perform(_stored(call))
    assert_same(result, expected, tolerance=differences.TOLERANCE)
    return call | {"result": result}


def record_path(source, subscripts, shapes):
    operands = [real(*shape, seed=place) for place, shape in enumerate(shapes)]
    path = tc.explain(source, *operands).path
    result = tc.contract(source, *operands, optimize=path)
    assert_same(result, np.einsum(subscripts, *operands))
    return {"source": source, "operands": operands, "path": path, "result": result}


def _stored(value):
    """A copy, as a reader of the record will get it."""
    return decode(encode(value))


def _like(result, seed=1):
    """A cotangent. It has the result's dtype where that is inexact."""
    if isinstance(result, tuple):
        return tuple(_like(each, seed + place) for place, each in enumerate(result))
    drawn = (imaginary_too if np.iscomplexobj(result) else real)(*result.shape, seed=seed)
    return _stored(np.asarray(drawn, result.dtype if result.dtype.kind in "fc" else None))


def _wide(inputs):
    arrays = {name: np.asarray(value) for name, value in inputs.items()}
    return {name: each * np.float64(1) if each.dtype.kind in "fc" else each for name, each in arrays.items()}


def _on_wide_inputs(oracle, /, **inputs):
    return oracle(**_wide(inputs))


def _rounding(inputs):
    """The relative error that the narrowest input allows."""
    dtypes = [np.asarray(value).dtype for value in inputs.values()]
    return 4 * max([float(np.finfo(dtype).eps) for dtype in dtypes if dtype.kind in "fc"], default=0)


def _assert_near(gradients, expected, tolerance):
    """The error of finite differences does not shrink with the gradient, so it is taken as absolute too."""
    assert list(gradients) == list(expected)
    for name, gradient in gradients.items():
        assert np.shape(gradient) == np.shape(expected[name])
        np.testing.assert_allclose(gradient, expected[name], rtol=tolerance, atol=tolerance)


if __name__ == "__main__":
    main()
