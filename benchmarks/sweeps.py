"""Series of small products that are each met once, so that no cache of plans can help."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from string import ascii_lowercase
from time import perf_counter

import numpy as np
import opt_einsum

import tensorcalc as tc
from benchmarks.contractions import index_lists


@dataclass(frozen=True)
class Product:
    subscripts: str
    #: The same in index notation.
    source: str
    operands: list[np.ndarray]


Sweep = Callable[[np.random.Generator], Iterator[Product]]


def changing_shapes(random: np.random.Generator) -> Iterator[Product]:
    """The environment of a matrix product state grows by a site, with 300 choices of its bonds' lengths."""
    bonds = list(product(range(2, 8), repeat=4))
    for a, b, c, d in random.permutation(bonds)[:300]:
        lengths = {"a": a, "b": b, "c": c, "d": d, "s": 2, "t": 2, "v": 3, "w": 3}
        yield _product("awb,asc,wstv,btd->cvd", lengths, random)


def changing_products(random: np.random.Generator) -> Iterator[Product]:
    """100 networks of two to four tensors, no two of which differ only in their names."""
    seen: set[str] = set()
    while len(seen) < 100:
        subscripts = _network(random)
        if subscripts not in seen:
            seen.add(subscripts)
            yield _product(subscripts, {index: random.integers(2, 6) for index in ascii_lowercase}, random)


def _network(random: np.random.Generator) -> str:
    tensors: list[list[int]] = [[] for _ in range(random.integers(2, 5))]
    # A bond to an earlier tensor keeps the network connected.
    for later in range(1, len(tensors)):
        tensors[later].append(later)
        tensors[random.integers(later)].append(later)
    free = range(len(tensors), len(tensors) + random.integers(1, 5))
    for label in free:
        tensors[random.integers(len(tensors))].append(label)
    for labels in tensors:
        random.shuffle(labels)
    appearing = dict.fromkeys(label for labels in tensors for label in labels)
    names = dict(zip(appearing, ascii_lowercase, strict=False))
    *terms, result = ("".join(names[label] for label in labels) for labels in (*tensors, free))
    return f"{','.join(terms)}->{result}"


def _product(subscripts: str, lengths: Mapping[str, int], random: np.random.Generator) -> Product:
    *terms, result = index_lists(subscripts)
    factors = "*".join(f"x{place}[{','.join(term)}]" for place, term in enumerate(terms))
    operands = [random.standard_normal([lengths[index] for index in term]) for term in terms]
    return Product(subscripts, f"y[{','.join(result)}] := {factors}", operands)


def by_tensorcalc(case: Product) -> np.ndarray:
    return tc.contract(case.source, *case.operands)


def by_opt_einsum(case: Product) -> np.ndarray:
    return opt_einsum.contract(case.subscripts, *case.operands)


def time_sweep(sweep: Sweep, contract: Callable[[Product], np.ndarray]) -> tuple[float, list[np.ndarray]]:
    random = np.random.default_rng(0)
    # A product that no sweep holds pays for what is done once a process.
    contract(_product("ij,jk,ki->", dict.fromkeys("ijk", 9), random))
    products = list(sweep(random))
    start = perf_counter()
    results = [contract(case) for case in products]
    return perf_counter() - start, results
