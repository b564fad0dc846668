"""Every way that a program with loops can run, and the check of one case on one of them."""

import re
from functools import partial

import numpy as np

import tensorcalc as tc
from tests.fuzz import executors
from tests.fuzz.executors import patched
from tests.reference import differences, interpret
from tests.support import assert_close


def driver(case):
    with patched(planning__recurrences__LEAST_INLINED_RUNS=10**9):
        return executors.plain(case)


def one_function(case):
    with patched(planning__recurrences__LEAST_INLINED_RUNS=0):
        return executors.plain(case)


def kernels(case):
    with patched(planning__recurrences__LEAST_INLINED_RUNS=10**9):
        return executors.kernels(case)


def mixed(case):
    """Only the smallest statements share their code. The others are kernels and products of the driver."""
    with patched(
        planning__recurrences__LEAST_INLINED_RUNS=0,
        planning__recurrences__MOST_INLINED_POINTS=case.inputs["n"],
    ):
        return executors.kernels(case)


def checkpoints(case):
    with patched(pipeline__Options__most_taped=1, calculus__checkpoints___LEAST_GAIN=np.inf):
        return one_function(_as_new(case)) if len(case.text) % 2 else driver(_as_new(case))


def _as_new(case):
    """The case under a text for which nothing has been derived yet."""
    return type(case)(case.text + "\n", case.unrolled, case.inputs, case.names, case.cotangent)


def derived_text(case):
    """It refuses a `break` by name, and a loop that transposes a matrix that is not square."""
    try:
        return executors.derived_text(case)
    except tc.TensorCalcError as error:
        is_turned = "loops_keep_their_shapes" in str(error) and "R[i,j] := sin" in case.text
        if not (is_turned or "derive cannot write" in str(error)):
            raise
        return None, None


ROUTES = [
    driver,
    one_function,
    kernels,
    mixed,
    checkpoints,
    executors.value_alone,
    executors.pullback,
    derived_text,
    executors.array_api,
    executors.torch_kernels,
    executors.torch_operations,
    executors.jax_compiled,
    executors.autograd_traced,
    executors.dask_blocks,
]


def check(case, route):
    """Returns whether the route ran, and did not refuse by name."""
    value, gradients = tc.value_and_grad(case.unrolled, case.inputs, cotangent=case.cotangent, wrt=case.names)
    results, own = route(case)
    if results is not None:
        assert_close(tuple(results), value, 1e-9)
    if own is not None:
        assert_close(tuple(own), tuple(gradients.values()), 1e-9)
    return results is not None or own is not None


def check_higher_orders(case):
    """Tangents and second derivatives, against those of the written-out text."""
    random = np.random.default_rng(0)
    tangents = differences.random_like({name: case.inputs[name] for name in case.names}, random)
    assert_close(*[tc.jvp(text, case.inputs, tangents=tangents) for text in (case.text, case.unrolled)], 1e-9)
    if np.iscomplexobj(case.inputs["x"]) or case.inputs["n"] > 9:
        return
    for function, result in ((tc.hessian, "total"), (tc.jacobian, "u")):
        texts = [text.rpartition("return ")[0] + f"return {result}" for text in (case.text, case.unrolled)]
        assert_close(*[function(text, case.inputs, wrt=["x", "W"]) for text in texts], 1e-8)


def check_differences(case):
    """The value against the loop interpreter, and the gradients against its finite differences."""
    value, gradients = tc.value_and_grad(case.text, case.inputs, cotangent=case.cotangent, wrt=case.names)
    # The interpreter has no matrix functions, so those programs get the values of their written-out text.
    run = partial(
        tc.contract if re.search(r"solve|logdet|eigh|qr|svd", case.unrolled) else interpret, case.unrolled
    )
    assert_close(value, run(**case.inputs), 1e-9)
    differences.check_gradients(differences.loss_of(run, case.cotangent), case.inputs, gradients)
