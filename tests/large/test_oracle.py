"""The oracle against the loop interpreter and finite differences, at small sizes. The package is not run."""

import numpy as np
import pytest

from tests.generators import scaled
from tests.large.cases import cases
from tests.large.formulas import Array, Assignment, Decomposition, Index, call
from tests.large.generator import family_of
from tests.large.generator.lengths import fixed
from tests.large.oracle import Oracle
from tests.large.oracle.estimates import NONE, disagreements
from tests.reference import differences, interpret
from tests.support import as_tuple, assert_close

_WIDE_TYPES = {"b": bool, "i": np.int64, "u": np.int64, "f": float, "c": complex}
_PARTS = 4


def seeds(count):
    """Never fewer than `count`, since each test also asserts that it met enough."""
    return range(max(count, scaled(count)))


def small_cases(seeds, decompositions):
    """Each with its inputs in 64 bits, which is all that the interpreter has."""
    for seed in seeds:
        if (family_of(seed) == "decompositions") == decompositions:
            case = next(cases(seed, is_small=True))
            print(case)
            arrays = {name: np.asarray(value) for name, value in case.inputs.items()}
            yield case, {name: each.astype(_WIDE_TYPES[each.dtype.kind]) for name, each in arrays.items()}


def _near_zero(array):
    return np.fmod(array, 4, out=array.copy(), where=np.isfinite(array)) if array.dtype.kind == "f" else array


def is_tight(estimate):
    return np.all((estimate.doubt == NONE) & (estimate.error <= 1e-9 * (1 + estimate.magnitude)))


def oracle_for(case, inputs):
    return Oracle(case.program.statements, case.sizes, inputs)


@pytest.mark.parametrize("part", range(_PARTS))
def test_values_are_those_of_the_loop_interpreter(part):
    tight = []
    for case, inputs in small_cases(seeds(240)[part::_PARTS], decompositions=False):
        if family_of(case.seed) == "softmaxes":
            # The interpreter loses the digits of a softmax far from 0, which the oracle has to keep.
            inputs = {name: _near_zero(each) for name, each in inputs.items()}
        oracle = oracle_for(case, inputs)
        if any(each.dtype.kind == "i" and each.estimate.doubt.any() for each in oracle.arrays.values()):
            continue  # The interpreter's integers may outgrow 64 bits.
        results = as_tuple(interpret(case.program.text, **inputs))
        for name, result in zip(case.program.outputs, results, strict=True):
            expected = oracle.arrays[name].estimate
            assert result.shape == expected.shape
            assert not disagreements(result, expected).any()
            tight.append(is_tight(expected))
    assert np.mean(tight) > 0.6


def is_smooth(case, inputs):
    """Whether finite differences can tell its derivative: whole numbers put it on kinks and in ties."""
    entries = [each for each in inputs.values() if each.dtype.kind in "fc"]
    is_generic = all(np.isfinite(each).all() and len(np.unique(each)) == each.size for each in entries)
    sizes = np.abs(np.concatenate([each.real.ravel() for each in entries] or [[]]))
    is_moderate = ((sizes > 1e-5) & (sizes < 1e3) & (sizes != np.round(sizes))).all()
    return entries and is_generic and is_moderate and "stop_gradient" not in case.program.text


@pytest.mark.parametrize(("decompositions", "count"), [(False, 300), (True, 700)])
def test_derivatives_are_those_of_finite_differences(decompositions, count):
    checked = 0
    for case, inputs in small_cases(seeds(count), decompositions):
        oracle, name = oracle_for(case, inputs), case.program.outputs[0]
        result = oracle.arrays[name].estimate
        if not (is_smooth(case, inputs) and result.is_finite and result.value.size):
            continue
        random = np.random.default_rng(case.seed)
        inexact = {name: each for name, each in inputs.items() if each.dtype.kind in "fc"}
        direction = {name: each * differences.random_like(each, random) for name, each in inexact.items()}
        cotangent = differences.random_like(result.value, random)
        tangent = oracle.tangents(direction, [name])[name]
        gradients = oracle.gradients({name: cotangent}, list(inexact))
        if not all(each.is_finite and is_tight(each) for each in (tangent, *gradients.values())):
            continue

        def value(case=case, name=name, /, **moved):
            return oracle_for(case, moved).arrays[name].estimate.value

        assert_close(tangent.value, differences.derivative_along(value, inputs, direction), 1e-6)
        by_name = {name: each.value for name, each in gradients.items()}
        assert_close(
            differences.pairing(by_name, direction), differences.pairing(cotangent, tangent.value), 1e-9
        )
        checked += 1
    assert checked >= 10


def test_factors_multiply_back_and_have_the_phases_of_the_contract():
    functions = set()
    for case, inputs in small_cases(seeds(700), decompositions=True):
        statement = case.program.statements[0]
        assert isinstance(statement, Decomposition)
        arrays = Oracle([statement], case.sizes, inputs).arrays
        batch, rows, columns, further = statement.batch, statement.rows, statement.columns, statement.further

        def matrices(load, *sides, batch=batch, arrays=arrays, case=case):
            order = [load.children.index(index) for side in (batch, *sides) for index in side]
            shape = [np.prod([i.length.of(case.sizes) for i in side], dtype=int) for side in (batch, *sides)]
            return arrays[load.array.name].estimate.value.transpose(order).reshape(shape)

        A, targets = matrices(statement.arguments[0], rows, columns), statement.targets
        functions.add(statement.function)
        match statement.function:
            case "logdet":
                assert_close(matrices(targets[0]), np.log(np.abs(np.linalg.det(A))))
            case "solve":
                assert_close(
                    A @ matrices(targets[0], columns, further),
                    matrices(statement.arguments[1], rows, further),
                )
            case "qr":
                Q, R = matrices(targets[0], rows, further), matrices(targets[1], further, columns)
                assert_close((Q @ R, Q.conj().mT @ A, np.triu(R)), (A, R, R))
                assert_close(R.diagonal(0, 1, 2), np.abs(R.diagonal(0, 1, 2)))
            case "svd":
                U, S = matrices(targets[0], rows, further), matrices(targets[1], further, ())
                assert_close(U.conj().mT @ A, S * matrices(targets[2], further, columns))
                assert_close(S[..., 0], np.linalg.svdvals(A)[:, : statement.count or None])
            case "eigh":
                w, U = matrices(targets[0], (), further), matrices(targets[1], rows, further)
                assert_close((A + A.conj().mT) / 2 @ U, U * w)
        if statement.function in ("svd", "eigh"):
            assert_close(np.take_along_axis(U, np.abs(U).argmax(1, keepdims=True), 1)[:, 0], np.abs(U).max(1))
    assert functions == {"svd", "eigh", "qr", "solve", "logdet"}


def sum_of(body, **inputs):
    """The oracle's estimate of the sum of `body(…)` over the one index of the inputs."""
    length = fixed(len(next(iter(inputs.values()))))
    index = Index("i", length)
    statement = Assignment(Array("s", ()), (), body(*[Array(name, (length,))[index] for name in inputs]))
    return Oracle([statement], {}, inputs).arrays["s"].estimate


def accepted(estimate, *candidates):
    return [each for each in candidates if not disagreements(each, estimate)]


def test_nan_and_infinity_may_change_places_only_where_reordering_could_do_that():
    ones, odd = np.ones(3), (np.nan, np.inf, -np.inf, 1.0)
    assert accepted(sum_of(lambda w, p: w * call("log", p), w=ones, p=np.array([1.0, 0, 1])), *odd) == [
        -np.inf
    ]
    assert accepted(sum_of(lambda x: x, x=np.array([1, np.nan, np.inf])), *odd) == [np.nan]
    distributed = sum_of(lambda x, y: x * (y - 0.5), x=np.array([1, np.inf, 1]), y=ones)
    assert accepted(distributed, *odd) == [np.nan, np.inf, -np.inf]


def test_a_single_precision_sum_has_to_be_blocked():
    terms = np.full(20_000, 0.1, np.float32)
    assert accepted(sum_of(lambda x: x, x=terms), terms.sum(), terms.cumsum()[-1]) == [terms.sum()]
