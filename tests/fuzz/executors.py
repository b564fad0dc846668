"""Every way that a program can run. Each takes a `Case`, and returns its results and gradients in NumPy."""

import re
from contextlib import ExitStack, contextmanager
from unittest import mock

import numpy as np

import tensorcalc as tc
from tensorcalc.planning.tiles.estimates import TileLength
from tests.support import arrays, as_tuple, forget_plans, from_strict, to_strict


@contextmanager
def patched(**settings):
    """Change names in the package. `__` stands for a dot, and a third `_` belongs to the name after it."""
    with ExitStack() as stack:
        for name, value in settings.items():
            stack.enter_context(mock.patch(f"tensorcalc.{name.replace('__', '.')}", value))
        forget_plans()
        stack.callback(forget_plans)
        yield


def _both(case, inputs, **options):
    value, gradients = tc.value_and_grad(
        case.text, **inputs, cotangent=case.cotangent, wrt=case.names, **options
    )
    return as_tuple(value), tuple(gradients.values())


def _loss(case, xp, results, convert=np.asarray):
    pairs = zip(as_tuple(results), as_tuple(case.cotangent), strict=True)
    return sum(xp.sum(xp.real(convert(np.conj(cotangent)) * result)) for result, cotangent in pairs)


def plain(case):
    return _both(case, case.inputs)


def value_alone(case):
    return as_tuple(tc.contract(case.text, **arrays(**case.inputs), order="C")), None


def whole_arrays(case):
    with patched(planning__target__Target__block=16):
        return plain(case)


def kernels(case):
    with patched(
        planning__costs__LEAST_COMPILED_POINTS=1,
        planning__costs__LEAST_COMPILED_COPY=1,
        planning__rates__PARALLEL_CYCLES=200,
        planning__patterns__LEAST_OWN_POINTS=1,
        targets__cpu__kernels__narrowing__LEAST_NARROWED=1,
    ):
        return plain(case)


def tiles(case):
    """Whatever can run in tiles does, two or three positions at a time."""
    with patched(
        planning__tiles__tiling___LEAST_BYTES=1,
        planning__tiles__tiling__own_cache_bytes=lambda: 1,
        planning__tiles__tiling__in_tiles=lambda *_: TileLength(-1, 1 + len(case.text) % 3),
        targets__cpu__support___LEAST_IN_A_TILE=1,
    ):
        return plain(case)


def sliced(case):
    with patched(
        planning__memory__search___SMALLEST_SLICED_BYTES=1,
        planning__costs___temporary_bytes=lambda statement: 0,
        planning__planner__fuse=lambda routine, **options: routine,
    ):
        try:
            return _both(case, case.inputs, memory_limit=0)
        except tc.LimitError as error:
            least = re.search(r"reach is ([\d,]+) bytes", str(error))[1]
        return _both(case, case.inputs, memory_limit=int(least.replace(",", "")))


def pullback(case):
    value, function = tc.vjp(case.text, **case.inputs, wrt=case.names)
    return as_tuple(value), tuple(function(case.cotangent).values())


def derived_text(case):
    program, inputs = case.derived()
    return None, tuple(case.by_name(tc.contract(str(program), **arrays(**inputs))).values())


def array_api(case):
    return from_strict(_both(case, to_strict(case.inputs)))


def torch_kernels(case):
    import torch

    leaves = {name: torch.tensor(np.array(case.inputs[name]), requires_grad=True) for name in case.names}
    others = {
        name: torch.tensor(each.copy()) for name, each in case.inputs.items() if isinstance(each, np.ndarray)
    }
    results = tc.contract(
        case.text, **case.inputs | others | {name: each.clone() for name, each in leaves.items()}
    )
    gradients = torch.autograd.grad(_loss(case, torch, results, torch.tensor), list(leaves.values()))
    return tuple(tuple(each.numpy(force=True) for each in group) for group in (as_tuple(results), gradients))


def torch_operations(case):
    with patched(frameworks__torch__running__has_memory=lambda tensor: False):
        return torch_kernels(case)


def jax_compiled(case):
    import jax

    def loss(values):
        results = tc.contract(case.text, **case.inputs | dict(zip(case.names, values, strict=True)))
        return _loss(case, jax.numpy, results), as_tuple(results)

    with jax.enable_x64():
        gradients, results = jax.jit(jax.grad(loss, has_aux=True))([case.inputs[name] for name in case.names])
    jax.clear_caches()
    return tuple(map(np.asarray, results)), tuple(np.conj(np.asarray(each)) for each in gradients)


def autograd_traced(case):
    import autograd

    def loss(values):
        return _loss(
            case,
            autograd.numpy,
            tc.contract(case.text, **case.inputs | dict(zip(case.names, values, strict=True))),
        )

    return None, tuple(map(np.conj, autograd.grad(loss)([case.inputs[name] for name in case.names])))


def dask_blocks(case):
    import dask.array

    random = np.random.default_rng(len(case.text))
    inputs = {
        name: dask.array.from_array(each, random.integers(1, 4, each.ndim).tolist())
        if np.ndim(each)
        else each
        for name, each in case.inputs.items()
    }
    try:
        return dask.compute(*_both(case, inputs), scheduler="synchronous")
    except tc.TensorCalcError as error:
        if "chunk" not in str(error):
            raise
        return None, None


EXECUTORS = [
    plain,
    value_alone,
    whole_arrays,
    kernels,
    tiles,
    sliced,
    pullback,
    derived_text,
    array_api,
    torch_kernels,
    torch_operations,
    jax_compiled,
    autograd_traced,
    dask_blocks,
]
