"""Keeps the executor's temporary arrays small, by evaluating an expression in blocks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from tensorcalc.language import build
from tensorcalc.language.expressions import Expression, Index, Load, Reduce, Tensor
from tensorcalc.language.functions import FUNCTIONS, REDUCTIONS
from tensorcalc.language.positions import linear, tidy
from tensorcalc.language.rewriting import fresh_index, substitute
from tensorcalc.language.statements import volume
from tensorcalc.language.traversal import loads, walk
from tensorcalc.planning.patterns import as_pair, inner_reductions, is_search, is_strided
from tensorcalc.targets.arrays.expressions import Evaluator
from tensorcalc.targets.arrays.library import Library
from tensorcalc.targets.arrays.tape import Array, Slot, Tape
from tensorcalc.targets.arrays.values import Recorder, Stored, Value, lengths, proper


@dataclass(frozen=True, slots=True)
class Arrays:
    """The arrays that a step reads, during one run."""

    library: Library
    tensors: dict[Tensor, Stored]
    arrays: Sequence[Array]
    block: int

    def run(self, record: Callable[..., Slot], *extra: Array) -> Array:
        """Record a short tape, and run it at once. `record` gets a recorder and the slots of `extra`."""
        count = len(self.arrays)
        tape = Tape(count + len(extra))
        result = record(
            Recorder(self.library, tape, self.tensors, self.block), *range(count, count + len(extra))
        )
        return tape.finish([result])([*self.arrays, *extra])[0]


def deferred(
    recorder: Recorder, roots: Sequence[Expression], work: Callable[..., Array], *extra: Slot
) -> Slot:
    """Record a call of `work` with the `Arrays` that `roots` read, then the arrays in `extra`."""
    read = {load.tensor: recorder.tensors[load.tensor] for load in loads(*roots)}
    tensors = {tensor: Stored(slot, stored.axes) for slot, (tensor, stored) in enumerate(read.items())}
    library, block, count = recorder.library, recorder.block, len(read)
    return recorder.tape.call(
        lambda *arrays: work(Arrays(library, tensors, arrays[:count], block), *arrays[count:]),
        *[stored.slot for stored in read.values()],
        *extra,
    )


def record_expression(recorder: Recorder, expression: Expression, order: Sequence[Index]) -> Value:
    """`expression` over its free indices, in bounded memory."""
    if volume(_widest(expression, bool(as_pair(expression)))) <= max(recorder.block, volume(expression.free)):
        return Evaluator.of(recorder, order, expression).value(expression)
    axes = proper([index for index in dict.fromkeys([*order, *expression.free]) if index in expression.free])
    return Value(
        deferred(recorder, [expression], lambda arrays: _in_blocks(arrays, expression, axes, False)), axes
    )


def _widest(expression: Expression, as_matrices: bool) -> tuple[Index, ...]:
    """The indices of the largest array that evaluating `expression` makes."""
    roots = expression.children[0].children if as_matrices else (expression,)
    made = [node.free for node in walk(*roots) if not (isinstance(node, Load) and is_strided(node))]
    # NumPy copies whatever it searches, unless that is contiguous and writable.
    made += [node.body.free for node in walk(*roots) if is_search(node)]
    return max([expression.free, *made], key=volume)


def pieces(index: Index, length: int, context: Sequence[Expression]) -> Iterator[tuple[Index, Expression]]:
    """Cut `index` into pieces. Each is a shorter index, and the value that `index` has in terms of it."""
    taken = [node for node in walk(*context) if isinstance(node, Index)]
    name = fresh_index(index, taken).name
    for start in range(0, index.length, length):
        piece = Index(name, build.integer(min(length, index.length - start)))
        yield piece, tidy(build.add(piece, start))


def _in_blocks(arrays: Arrays, expression: Expression, axes: tuple[Index, ...], inner: bool) -> Array:
    """`expression` as an array with `axes`. `inner` says that it is inside a reduction or a comparison."""
    xp = arrays.library.xp
    widest = _widest(expression, not inner and bool(as_pair(expression)))
    excess = -(-volume(widest) // arrays.block)
    if excess <= 1:
        return _directly(arrays, expression, axes, inner, {})
    if index := next((index for index in axes if index in widest and index in expression.free), None):
        place, parts = axes.index(index), []
        for piece, position in pieces(index, max(1, index.length // excess), [expression, *axes]):
            own = proper((*axes[:place], piece, *axes[place + 1 :]))
            part = _in_blocks(arrays, substitute(expression, {index: position}), own, inner)
            parts.append(part if piece in own else xp.expand_dims(part, axis=place))
        return xp.concat(parts, axis=place)
    if is_search(expression) and expression.indices[0] in widest:
        return _search_in_blocks(arrays, expression, axes, excess)
    combine = isinstance(expression, Reduce) and REDUCTIONS[expression.reduction].combine
    if (
        isinstance(expression, Reduce)
        and combine
        and (long := [i for i in proper(expression.indices) if i in widest])
    ):
        # Halving makes a long sum pairwise.
        halves = []
        for piece, position in pieces(
            long[0], -(-long[0].length // 2), [expression, *expression.indices, *axes]
        ):
            indices = [piece if index is long[0] else index for index in expression.indices]
            half = build.reduce(
                expression.reduction, indices, substitute(expression.body, {long[0]: position})
            )
            halves.append(_in_blocks(arrays, half, axes, inner))
        return FUNCTIONS[combine].evaluate(xp, *halves)
    nested = inner_reductions(expression)
    computed = {
        child: _in_blocks(
            arrays, child, proper(child.free), inner or isinstance(expression, Reduce) or child in nested
        )
        for child in expression.children
        if child.children and not isinstance(expression, Load)
    }
    return _directly(arrays, expression, axes, inner, computed)


def _search_in_blocks(arrays: Arrays, search: Reduce, axes: tuple[Index, ...], excess: int) -> Array:
    """An argmax or argmin, as the first winner among the winners of its blocks."""
    xp, (index,) = arrays.library.xp, search.indices
    find, bests, positions = getattr(xp, search.reduction), [], []
    for piece, position in pieces(index, max(1, index.length // excess), [search, index, *axes]):
        terms = _in_blocks(arrays, substitute(search.body, {index: position}), proper((*axes, piece)), True)
        terms = xp.reshape(terms, (*lengths(axes), piece.length))
        winners = find(terms, axis=-1, keepdims=True)
        bests.append(xp.take_along_axis(terms, winners, axis=-1))
        positions.append(winners + linear(position).offset)
    winners = find(xp.concat(bests, axis=-1), axis=-1, keepdims=True)
    return xp.take_along_axis(xp.concat(positions, axis=-1), winners, axis=-1)[..., 0]


def _directly(
    arrays: Arrays,
    expression: Expression,
    axes: tuple[Index, ...],
    inner: bool,
    computed: dict[Expression, Array],
) -> Array:
    def record(recorder: Recorder, *slots: Slot) -> Slot:
        evaluator = Evaluator.of(recorder, axes, expression)
        if inner:
            evaluator.repeatable.update(walk(expression))
        evaluator.values.update(
            {node: Value(slot, proper(node.free)) for node, slot in zip(computed, slots, strict=True)}
        )
        return recorder.spread(evaluator.value(expression), axes).slot

    return arrays.run(record, *computed.values())
