"""Whole-array operations on strided memory, written into a table."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partialmethod

import numpy as np

from tensorcalc.language import build
from tensorcalc.language.expressions import Constant, DType, Index, Number
from tensorcalc.language.shapes import volume
from tensorcalc.language.sizes import same
from tensorcalc.planning import costs
from tensorcalc.planning.costs import SHORT_SUM, accumulator_type
from tensorcalc.planning.patterns import Pair
from tensorcalc.planning.target import Array
from tensorcalc.targets.arrays.library import UFUNCS
from tensorcalc.targets.cpu.strided_loops import DEPTH, StridedLoop, own_loop, product_loop, ufunc_loop
from tensorcalc.targets.cpu.table import PYTHON, SKIP_IF, STRIDED, Buffer, Callback, Table

#: A strided loop is called for each innermost row, so rows this short go outermost instead.
_SHORT = 8
_FEW_POINTS = 2**10


@dataclass(eq=False, slots=True)
class Strided:
    """An array whose axes are named by indices. Its operators write to the table, as the formulas need."""

    table: Table
    buffer: Buffer
    dtype: DType
    #: The bytes from one entry to the next, outermost first. An index of length 1 has none.
    steps: dict[Index, int]
    offset: int = 0

    def _with(self, ufunc: np.ufunc, other: Strided | Number) -> Strided:
        return apply(
            ufunc, self, other if isinstance(other, Strided) else constant(self.table, other, self.dtype)
        )

    __add__, __sub__ = partialmethod(_with, np.add), partialmethod(_with, np.subtract)
    __mul__, __truediv__ = partialmethod(_with, np.multiply), partialmethod(_with, np.divide)
    __lt__, __le__ = partialmethod(_with, np.less), partialmethod(_with, np.less_equal)
    __gt__, __ge__ = partialmethod(_with, np.greater), partialmethod(_with, np.greater_equal)
    __and__, __or__ = partialmethod(_with, np.logical_and), partialmethod(_with, np.logical_or)
    __eq__, __ne__ = partialmethod(_with, np.equal), partialmethod(_with, np.not_equal)  # type: ignore[assignment]

    def __neg__(self) -> Strided:
        return apply(np.negative, self)

    def viewed(self, steps: dict[Index, int], shift: int = 0) -> Strided:
        return Strided(self.table, self.buffer, self.dtype, steps, self.offset + shift)


def empty(table: Table, order: Iterable[Index], dtype: DType, is_zeroed: bool = False) -> Strided:
    steps, size = {}, dtype.itemsize
    for index in reversed([index for index in order if index.extent is not build.ONE]):
        steps[index], size = size, size * index.length
    return Strided(table, table.buffer(size, is_zeroed), dtype, dict(reversed(steps.items())))


def constant(table: Table, value: Number, dtype: DType) -> Strided:
    return Strided(table, table.start, dtype, {}, table.constant(value, dtype))


def filled(table: Table, order: Iterable[Index], value: Constant) -> Strided:
    array = empty(table, order, value.dtype)
    copy(constant(table, value.value, value.dtype), array)
    return array


def common_order(arrays: Iterable[Strided]) -> list[Index]:
    """All of their indices, in the order of the array that has the most."""
    return list(
        {index: None for each in sorted(arrays, key=lambda each: -len(each.steps)) for index in each.steps}
    )


def _merged(arrays: Sequence[Strided], order: Iterable[Index]) -> list[list[int]]:
    """For each loop, its length and every array's step. Indices that continue one another share a loop."""
    loops: list[list[int]] = []
    for index in order:
        length, steps = index.length, [each.steps.get(index, 0) for each in arrays]
        if loops and all(
            [same(outer, step * length) for outer, step in zip(loops[-1][1:], steps, strict=True)]
        ):
            length *= loops.pop()[0]
        loops.append([length, *steps])
    return loops


def _call(
    loop: StridedLoop,
    arrays: Sequence[Strided],
    outer: Sequence[Sequence[int]],
    lengths: Sequence[int],
    steps: Sequence[int],
) -> None:
    table = arrays[0].table
    table.code.append(loop.owner)
    places: list[int | Buffer] = [word for each in arrays for word in (each.buffer, each.offset)]
    heading = (loop.address, loop.data, len(arrays), len(outer), len(lengths))
    table.add(STRIDED, *heading, *places, *[word for each in outer for word in each], *lengths, *steps)


def own(name: str, arrays: Sequence[Strided], loops: Sequence[Sequence[int]] | None = None) -> None:
    """One of our own strided loops, by default at every point of the arrays, in the order of the last."""
    loops = _merged(arrays, common_order(arrays[::-1])) if loops is None else loops
    loops = [*[[1, *[0] * len(arrays)]] * (DEPTH - len(loops)), *loops]
    moves_bytes = name in ("copy", "where", "gather", "scatter set")
    dtypes = [np.dtype(f"V{arrays[-1].dtype.itemsize}") if moves_bytes else each.dtype for each in arrays]
    inner = loops[-DEPTH:]
    steps = [step for each in inner for step in each[1:]]
    _call(own_loop(name, *dtypes), arrays, loops[:-DEPTH], [each[0] for each in inner], steps)


def in_python(function: Callable[..., object], *arrays: Strided) -> None:
    """Leave the driver to call `function` on NumPy views of the arrays, each with its axes as listed."""
    table = arrays[0].table
    table.callbacks.append(
        Callback(function, [(each.dtype, len(each.steps)) for each in arrays], tuple(table.steps))
    )
    words: list[int | Buffer] = []
    for each in arrays:
        words += [each.buffer, each.offset, *[index.length for index in each.steps], *each.steps.values()]
    table.add(PYTHON, len(table.callbacks), *words)


def spread(array: Strided, order: Iterable[Index]) -> Strided:
    """The array with just these axes, repeated along those that it lacks."""
    return array.viewed({index: array.steps.get(index, 0) for index in order})


def require(holds: Strided, refusal: Callable[..., Exception], *evidence: Strided) -> None:
    def refuse(_: Array, *values: Array) -> None:
        raise refusal(*values)

    with holds.table.governed_by(SKIP_IF, holds.buffer, holds.offset):
        in_python(refuse, holds, *evidence)


def copy(source: Strided, target: Strided) -> None:
    """Also converts, and repeats `source` along the indices that it lacks."""
    if source.dtype != target.dtype:
        if "e" in (source.dtype.char, target.dtype.char):
            in_python(lambda old, new: np.copyto(new, old, "unsafe"), spread(source, target.steps), target)
        else:
            own("cast", [source, target])
        return
    own("copy", [source, target], _merged([source, target], target.steps))


def converted(array: Strided, dtype: DType) -> Strided:
    if array.dtype == dtype:
        return array
    result = empty(array.table, array.steps, dtype)
    copy(array, result)
    return result


def apply(ufunc: np.ufunc, *arguments: Strided, out: Strided | None = None) -> Strided:
    """If `out` is the first argument too and lacks an index, this reduces over that index."""
    dtype, order = arguments[0].dtype, common_order([*arguments[::-1], out] if out else arguments)
    found = ufunc_loop(ufunc, dtype)
    assert found, f"NumPy has no loop for {ufunc.__name__} of {dtype}"
    out = out or empty(arguments[0].table, order, found[1])
    entrywise(found[0], [*arguments, out], order)
    return out


def entrywise(loop: StridedLoop, arrays: Sequence[Strided], order: Sequence[Index]) -> None:
    """Call a loop of a ufunc's kind, which takes one row, for all the rows."""
    loops = _merged(arrays, order) or [[1, *[0] * len(arrays)]]
    if len(loops) > 1 and volume(order) > _FEW_POINTS and loops[-1][0] <= _SHORT:
        loops.sort(key=lambda each: each[0] > _SHORT)
    _call(loop, arrays, loops[:-1], loops[-1][:1], loops[-1][1:])


def where(condition: Strided, chosen: Strided, otherwise: Strided) -> Strided:
    out = empty(chosen.table, common_order([condition, chosen, otherwise]), chosen.dtype)
    own("where", [condition, chosen, otherwise, out])
    return out


def reduced(reduction: str, indices: Sequence[Index], terms: Strided) -> Strided:
    table, dtype = terms.table, terms.dtype
    kept = [index for index in terms.steps if index not in indices]
    along = [index for index in indices if index.extent is not build.ONE]
    if reduction in ("argmax", "argmin"):
        return _search(reduction, spread(terms, [*kept, *along]), kept)
    if reduction == "sum" and dtype.char in "fF" and volume(along) > SHORT_SUM:
        terms = converted(terms, accumulator_type(dtype))
    total = filled(table, kept, build.identity(reduction, terms.dtype))
    apply(UFUNCS[reduction], total, spread(terms, dict.fromkeys([*terms.steps, *along])), out=total)
    return converted(total, dtype)


def _search(search: str, terms: Strided, kept: Sequence[Index]) -> Strided:
    position = filled(terms.table, kept, build.ZERO)
    if len(terms.steps) == len(kept):
        return position
    if volume(terms.steps) >= costs.LEAST_COMPILED_POINTS:
        # NumPy's search is vectorised, but it is no ufunc.
        in_python(lambda rows, out: getattr(np, search)(rows, axis=-1, out=out), terms, position)
    else:
        arrays = [terms, filled(terms.table, kept, build.identity(search[3:], terms.dtype)), position]
        own(search, arrays, [*_merged(arrays, kept), *_merged(arrays, list(terms.steps)[-1:])])
    return position


def multiply_matrices(pair: Pair, left: Strided, right: Strided, out: Strided) -> None:
    """In each array, the indices of each of the pair's groups have to continue one another."""
    rows, inner, columns = (group[-1] if group else None for group in (pair.rows, pair.inner, pair.columns))
    sides = [(left, rows), (left, inner), (right, inner), (right, columns), (out, rows), (out, columns)]
    steps = [array.steps[index] if index else 0 for array, index in sides]
    arrays, length = [left, right, out], volume(pair.inner)

    def multiply(arrays: Sequence[Strided], batch: Sequence[Index], length: int) -> None:
        *outer, last = _merged(arrays, batch) or [[1, 0, 0, 0]]
        _call(
            product_loop(out.dtype),
            arrays,
            outer,
            [last[0], volume(pair.rows), length, volume(pair.columns)],
            [*last[1:], *steps],
        )

    if out.dtype.char not in "fF" or length < 2 * pair.piece:
        multiply(arrays, pair.batch, length)
        return
    # A long sum in single precision is done piece by piece, and the pieces are added in double precision.
    whole, rest = Index("#piece", build.integer(length // pair.piece)), length % pair.piece
    piece = Index("#piece", build.integer(whole.length + bool(rest)))
    sums = empty(out.table, (piece, *pair.batch, *pair.rows, *pair.columns), out.dtype)
    steps[4:] = [sums.steps[index] if index else 0 for index in (rows, columns)]
    moves = [(left, pair.piece * steps[1]), (right, pair.piece * steps[2]), (sums, sums.steps[piece])]
    multiply(
        [each.viewed({**each.steps, whole: move}) for each, move in moves], (whole, *pair.batch), pair.piece
    )
    if rest:
        multiply([each.viewed(each.steps, whole.length * move) for each, move in moves], pair.batch, rest)
    copy(reduced("sum", [piece], sums), out)
