"""An eval, and its races against PyTorch and JAX."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import tensorcalc as tc
from benchmarks.cases import OURS, Call, Contestant, Group, Race
from benchmarks.harness import fastest
from benchmarks.peers import Function, load_jax, load_torch
from benchmarks.sizes import scaled

Inputs = dict[str, Any]
GROUPS = Group("objective"), Group("derivative", 3.0)


@dataclass(frozen=True)
class Problem:
    """Each goal may be written in several ways, and a library races with its fastest.

    Ours take the inputs by keyword. A peer's take `torch` or `jax.numpy` first, and then the same.
    """

    name: str
    #: From a random generator and one of the sizes to the inputs: arrays, and integers that are constants.
    draw: Callable[..., Inputs]
    sizes: Sequence[Mapping[str, int]]
    #: The size that `--scale` changes.
    long: str
    #: By library, the ways to compute the objective.
    objectives: Mapping[str, Sequence[Any]]
    #: From such a way to the derivative, for us and for the peers.
    our_derivative: Callable[[str], Function]
    their_derivative: Callable[[Function], Function]


def races(problems: Sequence[Problem], scale: float) -> Iterator[Race]:
    for group in GROUPS:
        for problem in problems:
            for sizes in problem.sizes:
                yield race(problem, {**sizes, problem.long: scaled(sizes[problem.long], scale)}, group)


def race(problem: Problem, sizes: Mapping[str, int], group: Group) -> Race:
    derived = group.name == "derivative"
    contestants = [
        Contestant(OURS, partial(_with_tensorcalc, problem, derived), role="ours"),
        Contestant("torch", partial(_with_torch, problem, derived), ["torch"]),
        Contestant("jax", partial(_with_jax, problem, derived), ["jax"]),
    ]
    name = " ".join([problem.name, *[f"{key}={value}" for key, value in sizes.items()]])
    return Race(
        f"{name}, {group.name}",
        lambda: problem.draw(np.random.default_rng(0), **sizes),
        contestants,
        {"floor": 1.0},
        group,
    )


def is_torch(library: Any) -> bool:
    return bool(library.__name__ == "torch")


def transforms(library: Any) -> Any:
    """The module with `grad`, `jvp`, `jacfwd` and `vjp`."""
    return library.func if is_torch(library) else load_jax()


def our_gradient(*wrt: str) -> Callable[[str], Function]:
    return lambda source: partial(tc.contract_grad, source, wrt=wrt)


def their_gradient(*wrt: str) -> Callable[[Function], Function]:
    def gradient(objective: Function, library: Any, /, **inputs: Any) -> Any:
        def forward(variables: Sequence[Any]) -> Any:
            return objective(library, **inputs | dict(zip(wrt, variables, strict=True)))

        if not is_torch(library):
            return load_jax().grad(forward)([inputs[name] for name in wrt])
        leaves = [inputs[name].detach().requires_grad_() for name in wrt]
        return library.autograd.grad(forward(leaves), leaves)

    return lambda objective: partial(gradient, objective)


def _with_tensorcalc(problem: Problem, derived: bool, /, **inputs: Any) -> Call:
    ways = [
        problem.our_derivative(source) if derived else partial(tc.contract, source)
        for source in problem.objectives[OURS]
    ]
    return fastest([partial(way, **inputs) for way in ways])


def _their_ways(problem: Problem, derived: bool, library: str) -> list[Function]:
    return [problem.their_derivative(way) if derived else way for way in problem.objectives[library]]


def _with_torch(problem: Problem, derived: bool, /, **inputs: Any) -> Call:
    torch = load_torch()
    tensors = {name: each if type(each) is int else torch.from_numpy(each) for name, each in inputs.items()}
    return fastest([partial(way, torch, **tensors) for way in _their_ways(problem, derived, "torch")])


def _with_jax(problem: Problem, derived: bool, /, **inputs: Any) -> Call:
    jax = load_jax()
    constants = {name: each for name, each in inputs.items() if type(each) is int}
    arrays = jax.device_put({name: each for name, each in inputs.items() if name not in constants})

    def call(compiled: Function) -> Any:
        result = compiled(**arrays)
        # The method costs less than jax.block_until_ready, which shows in small cases.
        for each in result if isinstance(result, tuple | list) else [result]:
            each.block_until_ready()
        return result

    ways = _their_ways(problem, derived, "jax")
    return fastest([partial(call, jax.jit(partial(way, jax.numpy, **constants))) for way in ways])
