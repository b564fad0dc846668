"""What a job pays beyond its arithmetic. Each function is meant for a new process, and gives seconds."""

from functools import partial
from statistics import median
from timeit import repeat

import numpy as np

import tensorcalc as tc
from benchmarks.cases import Call
from benchmarks.formulas.formula import normal
from examples import dmrg


def _product(random: np.random.Generator, n: int) -> Call:
    arrays = normal(random, L=(n, 5, n), x=(n, 2, 2, n), W=(5, 5, 2, 2), R=(n, 5, n))
    return partial(tc.contract, dmrg.APPLY, **arrays)


def _loop_kernel(random: np.random.Generator, n: int) -> Call:
    return partial(tc.contract, "D[i,j] := abs(X[i,k] - Y[j,k])", **normal(random, X=(n, 64), Y=(n + 64, 64)))


def _gradient(random: np.random.Generator, n: int) -> Call:
    source = "h[n,j] := X[n,i]*W[i,j] |> tanh(_ + b[j]); o[n] := h[n,j]*v[j]; loss := (o[n] - y[n])^2"
    arrays = normal(random, X=(n + 256, 32), W=(32, 64), b=(64,), v=(64,), y=(n + 256,))
    return partial(tc.value_and_grad, source, **arrays)


#: Each call is short, so that its own noise does not hide what is measured.
KINDS = {"product": _product, "loop kernel": _loop_kernel, "gradient": _gradient}


def _first_minus_repeated(call: Call) -> float:
    first, *others = repeat(call, setup="gc.enable()", number=1, repeat=6)
    return first - median(others)


def first_call(kind: str) -> float:
    return _first_minus_repeated(KINDS[kind](np.random.default_rng(0), 40))


def new_sizes(kind: str) -> float:
    """The median over 20 sizes, each met after the kind has been."""
    random = np.random.default_rng(0)
    KINDS[kind](random, 33)()
    return median(_first_minus_repeated(KINDS[kind](random, n)) for n in range(34, 54))


_BLOCK = """
(mean) centre[n] := x[n,d]
(mean) variance[n] := (x[n,d] - centre[n])^2
z[n,d] := (x[n,d] - centre[n])/sqrt(variance[n] + 1e-5)
q[n,e] := z[n,d]*Q{0}[d,e]
S[n,m] := q[n,e]*K{0}[e,d]*z[m,d]
P[n,m] := exp(S[n,m] - logsumexp[m](S[n,m]))
x[n,d] := x[n,d] + sum[m,e](P[n,m]*z[m,e]*V{0}[e,d])
x[n,e] := x[n,d]*W{0}[d,e] |> x[n,e] + relu(_)
"""
_BLOCKS = 4


def planning_a_statement() -> float:
    """For a small transformer, through `explain`, which runs nothing. Parsing is left out."""
    # This pays for what is done once a process.
    tc.explain("y[i] := A[i,j]*B[j,k]*x[k] |> tanh", A=(300, 300), B=(300, 300), x=(300,))
    text = "".join(_BLOCK.format(number) for number in range(_BLOCKS))
    program = tc.compile(text)
    shapes = dict.fromkeys(program.inputs, (64, 64)) | {"x": (200, 64)}
    (seconds,) = repeat(partial(tc.explain, program, **shapes), setup="gc.enable()", number=1, repeat=1)
    return seconds / text.count(":=")
