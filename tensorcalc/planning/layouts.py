"""Gives each statement a route, and each tensor a layout such that few transposes are copied."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any

from tensorcalc.language import build
from tensorcalc.language.expressions import Expression, Index, Load, Tensor
from tensorcalc.language.positions import linear, unwrapped
from tensorcalc.language.rewriting import rebuild
from tensorcalc.language.sizes import regardless, same, typical
from tensorcalc.language.statements import (
    Block,
    Define,
    Iteration,
    Loop,
    Opaque,
    Port,
    Routine,
    Scan,
    Scatter,
    Statement,
    axis_indices,
    covers,
    size,
    volume,
)
from tensorcalc.language.tables import with_early_reads
from tensorcalc.language.verifier import verified
from tensorcalc.language.winners import may_have_contests
from tensorcalc.planning import costs, routes
from tensorcalc.planning.blocks import in_blocks
from tensorcalc.planning.checks import Check, checks_for
from tensorcalc.planning.patterns import Pair, as_exclusive_product, as_matrix_product, as_own_product
from tensorcalc.planning.plan import (
    PART,
    Compiled,
    Factorisation,
    MatrixProduct,
    OthersProduct,
    Plan,
    Pointwise,
    Redo,
    Step,
    Stepped,
    Strides,
    View,
    all_finite,
    axes_in_memory,
    dense_strides,
    index_strides,
    verified_plan,
)
from tensorcalc.planning.products import arranged
from tensorcalc.planning.reaches import reach_of
from tensorcalc.planning.recurrences import grouped, inlined_plan, rough_steps, stepped
from tensorcalc.planning.routes import (
    is_worth_a_call,
    is_worth_halving,
    needs_blas,
    prefers_a_loop,
    prefers_our_kernel,
    wants_threads,
)
from tensorcalc.planning.sharing import with_products_in_order
from tensorcalc.planning.symmetry import Swap, symmetries
from tensorcalc.planning.takeovers import with_late_results, with_takeovers
from tensorcalc.planning.target import Placing
from tensorcalc.planning.wavefronts import with_wavefronts
from tensorcalc.planning.windows import is_moving_window, window_strides, with_windows

_Order = tuple[Index, ...]
_BATCH, _KEPT, _SUMMED = range(3)
_SHORT_AXIS, _FEW_COLUMNS = 4, 16


def lay_out(routine: Routine, input_strides: Sequence[Strides], placing: Placing, carried: int = 0) -> Plan:
    """The plan of a fused routine. The last `carried` inputs of a recurrence's body may be overwritten."""
    donated = routine.inputs[len(routine.inputs) - carried :]
    if placing.target.compiles and not placing.repeats:
        routine = verified(with_wavefronts(routine), "with_wavefronts")
        if any([isinstance(each, Scan) for each in routine.statements]) and may_have_contests(routine):
            placing = replace(placing, is_uncontested=False)
    if placing.repeats:
        routine = with_products_in_order(with_early_reads(with_late_results(routine), donated))
    if placing.target.compiles and any([wants_threads(each, placing.target) for each in routine.statements]):
        placing = replace(placing, has_threads=True)
    swaps = symmetries(routine.statements) if placing.target.compiles else {}
    if placing.target.compiles and any(
        [needs_blas(each, swaps, placing.target) for each in routine.statements]
    ):
        placing = replace(placing, has_blas=True)
    strides, c_order = dict(zip(routine.inputs, input_strides, strict=True)), placing.c_order
    layouts = _Layouts(
        Block.beside(routine), strides, set(routine.outputs) if c_order else set(), placing, routine
    )
    layouts.swaps.update(swaps)
    # A tile's result that is a copy anyway may as well lie as it is written, and so in the whole result.
    copies = [each.target for each in routine.statements if placing.is_cut and costs.is_copy(each)]
    layouts.in_c_order.update(set(copies).intersection(routine.outputs))
    # Rows that an index array picks should be runs of neighbours.
    read = [load for each in routine.statements for load in each.loads if len(load.subscripts) > 1]
    layouts.in_c_order.update(
        [load.tensor for load in read if not linear(unwrapped(load.subscripts[0])).is_checked]
    )
    for pair in map(as_matrix_product, routine.statements):
        if pair and pair.batch and not (pair.rows or pair.columns) and placing.target.compiles:
            continue  # a loop takes dot products in any layout, so they should not turn their operands
        for one, other in ((pair.left, pair.right), (pair.right, pair.left)) if pair else ():
            if pair and isinstance(one, Load) and covers(one.tensor, one.subscripts):
                layouts.consumers.setdefault(one.tensor, (pair, one, other))
    layouts.fixed.update(set(routine.inputs).difference(donated) if placing.repeats else ())
    for group in grouped(routine, placing):
        if isinstance(group, Routine):
            inlined = inlined_plan(group, strides, layouts.fixed)
            layouts.steps.append(Compiled(replace(inlined, fuses=placing.is_uncontested)))
        else:
            layouts.add_all(with_windows(group, layouts.block) if placing.repeats else group)
    outputs: list[Tensor] = []
    owned = {*set(routine.inputs).difference(donated), *layouts.fixed}
    for place, output in enumerate(routine.outputs):
        if (
            output in owned
            or (place >= carried and output in donated)
            or (c_order and not all(map(same, strides[output], dense_strides(output.lengths))))
        ):
            output = layouts.copy(output, None if c_order else axes_in_memory(output, strides[output]))
        outputs.append(output)
        owned.add(output)
    plan = Plan(
        routine.inputs,
        tuple(layouts.steps),
        tuple(outputs),
        strides,
        placing.is_tight or bool(placing.repeats),
        donated,
        bool(placing.repeats),
    )
    plan = placing.target.with_kernels(replace(plan, is_tile=placing.is_tile), placing.short_cuts)
    return verified_plan(with_takeovers(plan))


def _outermost_first(indices: Sequence[Index], moves: Mapping[Index, int]) -> _Order:
    return tuple(sorted(indices, key=lambda index: -abs(moves.get(index, 0))))


def _weight(loads: Sequence[Load]) -> int:
    """The entries that copies move. Among small operands it hardly matters which is the larger."""
    counts = [volume(load.free) for load in loads]
    return sum(
        [typical(n) if n >= costs.LEAST_COMPILED_POINTS else min(regardless(n), 2**10) for n in counts]
    )


def _is_matrix(moves: Mapping[Index, int], kept: _Order, summed: _Order) -> bool:
    """Whether BLAS can read these two groups as the axes of a matrix, without a copy."""
    for group in (kept, summed):
        if any([not same(moves[outer], moves[inner] * inner.length) for outer, inner in pairwise(group)]):
            return False
    if not (kept and summed):
        return all([moves[group[-1]] > 0 for group in (kept, summed) if group])
    one, two = moves[kept[-1]], moves[summed[-1]]
    return (one == 1 and two >= volume(kept)) or (two == 1 and one >= volume(summed))


@dataclass(frozen=True, slots=True)
class _Operand:
    load: Load
    kept: _Order
    needs_copy: bool


@dataclass(slots=True)
class _Layouts:
    block: Block
    strides: dict[Tensor, Strides]
    in_c_order: set[Tensor]
    placing: Placing
    routine: Routine
    #: For each tensor: the first matrix product that reads it, the load, and the other factor.
    consumers: dict[Tensor, tuple[Pair, Load, Expression]] = field(default_factory=dict)
    #: Transposed copies that earlier products made, which later ones may read too.
    copies: dict[Tensor, list[Tensor]] = field(default_factory=dict)
    swaps: dict[Tensor, Swap] = field(default_factory=dict)
    #: In the body of a recurrence: the tensors that no step changes, and the views of them.
    fixed: set[Tensor] = field(default_factory=set)
    checked: set[Check] = field(default_factory=set)
    #: The least and the greatest positions that checks have needed. `f[I[n]]` and `f[I[n]+1]` share theirs.
    extremes: dict[Expression, Tensor] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)

    def add_all(self, statements: Sequence[Statement]) -> None:
        calls: dict[object, list[Any]] = {}
        for statement in statements:
            if isinstance(statement, Opaque):
                calls.setdefault(statement.call, []).append(statement)
        for statement in statements:
            if not isinstance(statement, Opaque):
                self._add(statement)
            elif together := calls.pop(statement.call, None):
                self.strides.update({each.target: dense_strides(each.target.lengths) for each in together})
                if isinstance(statement, Scan):
                    self.steps.append(self._recurrence(together))
                else:
                    self.steps.append(
                        self._loop(together)
                        if isinstance(statement, Loop)
                        else Factorisation(tuple(together))
                    )

    def _recurrence(self, results: Sequence[Scan]) -> Stepped:
        repeats = max(1, self.placing.repeats) * rough_steps(results[0].recurrence)
        placing = replace(self.placing, c_order=True, repeats=repeats)
        return stepped(results, self.strides, self.block, partial(lay_out, placing=placing))

    def _add(self, statement: Define | Scatter) -> None:
        pair, is_kernel = (
            as_matrix_product(statement),
            self.placing.target.will_compile(statement, self.placing.is_tile),
        )
        # In a tile, a product with a vector is a loop like any other, and may share a pass.
        pair = None if pair and self.placing.is_tile and is_kernel and not pair.is_dense else pair
        is_window = self.placing.repeats and is_moving_window(statement)
        own = as_own_product(statement) if self.placing.target.compiles and self.placing.has_room else None
        own = None if own and own.guarded and not self.placing.short_cuts else own
        is_whole = pair or own or is_window or is_kernel
        if not is_whole and (parts := in_blocks(statement, self.placing, self.block)):
            self.add_all(parts)
            return
        for check in checks_for(statement):
            if check not in self.checked:
                self.checked.add(check)
                extremes = [self._extreme(check.extreme(name), name) for name in ("min", "max")]
                self.steps.append(replace(check, extremes=tuple(extremes)))
        source = statement.body
        if (
            is_window
            and isinstance(statement, Define)
            and isinstance(source, Load)
            and source.tensor in self.fixed
        ):
            self.strides[statement.target] = window_strides(statement, self.strides[source.tensor])
            self.fixed.add(statement.target)
            self.steps.append(View((statement,)))
        elif own and not pair:
            self._add_own_product(statement, own)
        elif pair and isinstance(statement, Define) and (self.placing.short_cuts or not pair.guarded):
            self.add_product(statement, pair)
        else:
            self.add_pointwise(statement)

    def _extreme(self, value: Expression, name: str) -> Tensor:
        if value not in self.extremes:
            self.extremes[value] = self.block.define(name, (), value)
            self.add_all(self.block.statements[-1:])
        return self.extremes[value]

    def _loop(self, results: Sequence[Loop]) -> Iteration[Plan]:
        """What comes out of tiles lies as they make it. Any other result, or carried value, is in C order."""
        loop, targets = results[0].iteration, {each.part: each.target for each in results}
        reads, writes = loop.reads, list(loop.writes)
        for part, (tensor, axis, combine) in enumerate(writes):
            own = targets.get(part) or self.block.tensor(tensor.name, tensor.shape, tensor.dtype)
            writes[part], self.strides[own] = Port(own, axis, combine), dense_strides(own.lengths)
        seen = [self.strides[port.tensor] for port in reads[: len(reads) - loop.carried]]
        seen += [dense_strides(port.tensor.lengths) for port in reads[len(seen) :]]

        def planned(body: Routine) -> Plan:
            strides = [
                tuple(
                    [0 if length == 1 else step for length, step in zip(tensor.lengths, steps, strict=True)]
                )
                for tensor, steps in zip(body.inputs, [*seen, ()], strict=True)
            ]
            return lay_out(body, strides, placing)

        placing = replace(self.placing, c_order=False, is_tight=True, repeats=0)
        if loop.tasks:
            c_order = not self.in_c_order.isdisjoint(targets.values())
            placing = replace(
                self.placing, c_order=c_order, is_cut=True, is_tile=self.placing.is_tile or loop.tasks > 1
            )
        step = replace(loop.with_bodies(planned), writes=tuple(writes))
        body = step.bodies[loop.chunk]
        for (tensor, axis, _), piece in zip(writes, body.outputs, strict=True) if loop.tasks else ():
            # The axis that is cut has no place in a piece of length 1.
            axes = axes_in_memory(piece, body.strides[piece])
            self.strides[tensor] = dense_strides(
                tensor.lengths, axes if axis in (None, *axes) else (axis or 0, *axes)
            )
        return step

    def copy(self, tensor: Tensor, axes: tuple[int, ...] | None) -> Tensor:
        entry = tuple([Index(f"i{axis}", extent) for axis, extent in enumerate(tensor.shape)])
        return self._copy(
            Load(tensor, entry), entry, entry if axes is None else tuple([entry[n] for n in axes])
        )

    def _copy(self, load: Load, indices: _Order, order: _Order) -> Tensor:
        target = self.block.tensor(load.tensor.name, [index.extent for index in indices], load.dtype)
        statement = Define(target, indices, load)
        self._place(statement, order)
        self.steps.append(Pointwise((statement,)))
        return target

    def _place(self, statement: Define, order: _Order) -> None:
        axes = {index: axis for axis, index in enumerate(statement.indices)}
        target = statement.target
        self.strides[target] = dense_strides(target.lengths, tuple([axes[index] for index in order]))

    def add_pointwise(self, statement: Define | Scatter) -> None:
        target = statement.target
        if isinstance(statement, Scatter):
            follows_base = statement.base and target not in self.in_c_order
            axes = (
                axes_in_memory(target, self.strides[statement.base])
                if statement.base and follows_base
                else self._columns_first(statement)
            )
            self.strides[target] = dense_strides(target.lengths, axes)
        else:
            self._place(statement, self._loop_order(statement))
        if isinstance(statement, Define) and (product := as_exclusive_product(statement.body)):
            self.steps.append(OthersProduct(statement, product))
        else:
            self.steps.append(Pointwise((statement,)))

    def _columns_first(self, scatter: Scatter) -> tuple[int, ...] | None:
        """In a tile, a table that is filled a few columns at a time keeps each column together."""
        target = scatter.target
        if not self.placing.is_tile or target in self.in_c_order or target in self.routine.outputs:
            return None
        if covers(target, scatter.subscripts) or not all(
            [linear(unwrapped(each)).is_affine for each in scatter.subscripts]
        ):
            return None
        return tuple(sorted(range(len(target.shape)), key=lambda axis: target.lengths[axis] > _FEW_COLUMNS))

    def _loop_order(self, statement: Define) -> _Order:
        """Follow the data that the loop reads, unless a matrix product needs something else."""
        order = tuple([index for index in statement.indices if index.length != 1])
        if statement.target in self.in_c_order or len(order) < 2:
            return order
        for load in statement.loads:
            moves = index_strides(load, self.strides)
            if all([moves.get(index) for index in order]):
                order = _outermost_first(order, moves)
                break
        if statement.target not in self.consumers or (
            not self.consumers[statement.target][0].is_dense and self.placing.is_tile
        ):
            is_inner = self.placing.is_tile and statement.target not in self.routine.outputs
            # A short axis, as of a point's coordinates, would leave most of a register empty.
            return tuple(sorted(order, key=lambda index: index.length > _SHORT_AXIS)) if is_inner else order
        pair, load, other = self.consumers[statement.target]
        own = dict(zip(load.free, statement.indices, strict=True))
        roles = self._roles(statement)
        batch, kept, summed = ([i for i in order if roles[i] == role] for role in (_BATCH, _KEPT, _SUMMED))
        if isinstance(other, Load) and other.tensor in self.strides:
            others_kept = pair.columns if load is pair.left else pair.rows
            for version in self._versions(other):
                inner = _outermost_first(pair.inner, index_strides(version, self.strides))
                if not self._operand(version, others_kept, inner).needs_copy:
                    summed = [own[index] for index in inner]
        return (*batch, *kept, *summed) if roles[order[-1]] != _KEPT else (*batch, *summed, *kept)

    def _roles(self, statement: Define) -> dict[Index, int]:
        """What the product that reads the target does with each of its indices."""
        if statement.target not in self.consumers:
            return dict.fromkeys(statement.indices, _KEPT)
        pair, load, _ = self.consumers[statement.target]
        return {
            index: _SUMMED if subscript in pair.inner else _BATCH if subscript in pair.batch else _KEPT
            for index, subscript in zip(statement.indices, load.subscripts, strict=True)
        }

    def _versions(self, load: Load) -> list[Load]:
        return [load, *[Load(copy, load.subscripts) for copy in self.copies.get(load.tensor, ())]]

    def _operand(self, load: Load, kept: _Order, inner: _Order) -> _Operand:
        """The latest version of `load` that is a matrix over `inner`, or else what a copy starts from."""
        for version in reversed(self._versions(load)):
            moves = index_strides(version, self.strides)
            order = _outermost_first(kept, moves)
            if _is_matrix(moves, order, inner):
                return _Operand(version, order, needs_copy=False)
        return _Operand(load, order, needs_copy=True)

    def _add_own_product(self, statement: Define | Scatter, pair: Pair) -> None:
        target, pull = statement.target, 2 if statement.target in self.in_c_order else 0.5
        found = arranged(statement, pair, self.strides, pull, self.placing)
        if self.placing.is_cut:
            block = self.block.within()
            found = replace(
                found, step=replace(found.step, reach=reach_of(statement, pair, self.routine, block))
            )
            self.add_all(block.statements)
        self.strides[target], count = found.strides, found.step.parts.terms
        if count == 1:
            self.steps.append(found.step)
        else:
            part, entry = Index(PART, build.integer(count)), axis_indices(target.shape)
            sums = self.block.tensor(f"{target.name}_parts", (part.extent, *target.shape), target.dtype)
            self.strides[sums], combine = (size(target), *found.strides), "sum" if found.step.adds else "set"
            own = Scatter(
                sums, None, (part, *statement.subscripts), statement.indices, statement.body, combine
            )
            total = Define(target, entry, build.reduce("sum", [part], Load(sums, (part, *entry))))
            self.steps += [replace(found.step, statement=own), Pointwise((total,))]
        if pair.guarded:
            # `mul_no_nan` differs from a plain product only where that is NaN. As a statement of its own,
            # the search for one is a loop, and does not wake the threads of BLAS.
            is_finite = self.block.define("finite", (), all_finite(target))
            self.add_all(self.block.statements[-1:])
            self.steps.append(Redo(statement, Load(is_finite)))

    def add_product(self, statement: Define, pair: Pair) -> None:
        if pair.guarded and self.placing.target.compiles:
            # `mul_no_nan` differs from a plain product only where that is NaN.
            plain = rebuild(statement.body, [build.multiply(pair.left, pair.right)])
            self.add_product(replace(statement, body=plain), replace(pair, guarded=False))
            if statement.target.dtype.kind in "fc":
                is_right = all_finite(statement.target)
                # Beside our threads, BLAS would wake its own for this one pass.
                if self.placing.is_tile or (self.placing.has_threads and not self.placing.has_blas):
                    is_right = Load(self.block.define("finite", (), is_right))
                    self.add_all(self.block.statements[-1:])
                self.steps.append(Redo(statement, is_right))
            return
        assert isinstance(pair.left, Load)
        assert isinstance(pair.right, Load)
        sides = ((pair.left, pair.rows), (pair.right, pair.columns))
        orders = [
            _outermost_first(pair.inner, index_strides(version, self.strides))
            for load, _ in sides
            for version in self._versions(load)
        ]
        choices = [
            (inner, [self._operand(*side, inner) for side in sides]) for inner in dict.fromkeys(orders)
        ]
        # Weighing copies ties the plan to a class of sizes, so it is done only where they differ.
        copies = [[operand.load for operand in each if operand.needs_copy] for _, each in choices]
        weigh = len if not all(copies) or copies.count(copies[0]) == len(copies) else _weight
        inner, operands = choices[copies.index(min(copies, key=weigh))]
        batch = _outermost_first(pair.batch, index_strides(pair.left, self.strides))
        if statement.target in self.in_c_order:
            batch = tuple([index for index in statement.indices if index in batch])
        arrangements = list(self._arrangements(statement, *operands))
        fitting = (
            each for each in arrangements if self._suits(statement, (*batch, *each[0].kept, *each[1].kept))
        )
        first, second = next(fitting, arrangements[0])
        copied = sum([volume(each.load.free) for each in operands if each.needs_copy])
        if statement.target in self.in_c_order or statement.target in self.consumers:
            copied += (
                0 if self._suits(statement, (*batch, *first.kept, *second.kept)) else size(statement.target)
            )
        is_halved = bool(self._mirror(statement, pair)) or (
            pair.left.tensor is pair.right.tensor
            and same(volume(pair.rows), volume(pair.columns))
            and all(
                [
                    one is two
                    for one, two in zip(pair.left.children, pair.right.children, strict=True)
                    if not one.free
                ]
            )
        )
        if self.placing.target.compiles and self._prefers_our_kernel(statement, pair, copied, is_halved):
            self._add_own_product(statement, pair)
            return
        looped = (
            self._looped(statement, pair, inner, copied)
            if self.placing.target.compiles and not is_halved
            else None
        )
        if looped:
            batch, first, second = looped
        elif self.placing.target.compiles and prefers_a_loop(pair, copied, is_halved, self.placing):
            self.add_pointwise(statement)
            return
        left = self._stored(first, batch, inner)
        # A tensor times itself reads one copy twice, which BLAS then takes for a symmetric product.
        again = self._operand(second.load, second.kept, inner)
        second = again if second.needs_copy and not again.needs_copy else second
        right = self._stored(second, batch, inner)
        body = statement.body
        statement = replace(statement, body=rebuild(body, [rebuild(body.children[0], [left, right])]))
        self._place(statement, (*batch, *first.kept, *second.kept))
        pair = Pair(left, right, batch, first.kept, inner, second.kept, pair.guarded)
        self.steps.append(MatrixProduct(statement, pair, self._mirror(statement, pair)))

    def _prefers_our_kernel(self, statement: Define, pair: Pair, copied: int, is_halved: bool) -> bool:
        if not as_own_product(statement):
            return False
        loads = [each for each in (pair.left, pair.right) if isinstance(each, Load)]
        # Where a batch is innermost, a loop has its lanes along that.
        is_across = any([index_strides(each, self.strides)[i] == 1 for each in loads for i in pair.batch])
        return self.placing.is_tile or (
            not is_across and prefers_our_kernel(pair, copied, is_halved, self.placing)
        )

    def _looped(
        self, statement: Define, pair: Pair, inner: _Order, copied: int
    ) -> tuple[_Order, _Operand, _Operand] | None:
        """Outer indices to call BLAS once for each value of, and its operands, if that spares the copies."""
        order = [index for index in statement.indices if index.length != 1]
        is_large = costs.points(statement) >= routes.LEAST_LOOPED_POINTS
        if not (copied and is_large and pair.is_dense and self._suits(statement, tuple(order))):
            return None
        sides = [(pair.left, pair.rows), (pair.right, pair.columns)]
        operands = []
        for load, own in sides if order[-1] in pair.rows else sides[::-1]:
            assert isinstance(load, Load)
            moves = index_strides(load, self.strides)
            kept: _Order = ()
            needs_copy = not _is_matrix(moves, tuple(order[-1:]), inner) if order[-1] in own else False
            while order and order[-1] in own and (needs_copy or _is_matrix(moves, (order[-1], *kept), inner)):
                kept = (order.pop(), *kept)
            if needs_copy and (8 * volume(load.free) > copied or len(kept) < len(own)):
                return None
            operands.append(_Operand(load, kept, needs_copy))
        second, first = operands
        is_worth = is_worth_a_call(volume(first.kept), volume(inner), volume(second.kept))
        return (tuple(order), first, second) if is_worth else None

    def _mirror(self, statement: Define, pair: Pair) -> dict[Index, Index] | None:
        if statement.target not in self.swaps or not is_worth_halving(pair):
            return None
        partners = [statement.indices[axis] for axis in self.swaps[statement.target]]
        mirror = dict(zip(statement.indices, partners, strict=True))
        rows = tuple([mirror[index] for index in pair.rows])
        return mirror if set(rows) == set(pair.rows) and rows != pair.rows else None

    def _arrangements(
        self, statement: Define, left: _Operand, right: _Operand
    ) -> Iterator[tuple[_Operand, _Operand]]:
        """Ways to lay out the result at no cost: either factor first, and a copied one in any order."""
        roles = self._roles(statement)
        written = {index: place for place, index in enumerate(statement.indices)}
        rankings = [None, written] if statement.target in self.in_c_order else [None]
        if statement.target in self.consumers:
            rankings += [roles, {index: -role for index, role in roles.items()}]
        for ranking in rankings:
            one, two = (
                replace(each, kept=tuple(sorted(each.kept, key=ranking.__getitem__)))
                if ranking and each.needs_copy
                else each
                for each in (left, right)
            )
            yield from ((one, two), (two, one))

    def _suits(self, statement: Define, order: _Order) -> bool:
        """Whether the target's reader, or else the caller, can use it in this layout as it is."""
        if statement.target in self.in_c_order or statement.target not in self.consumers:
            return order == tuple([index for index in statement.indices if index.length != 1])
        roles = self._roles(statement)
        moves = dict(zip(order, dense_strides(tuple([index.length for index in order])), strict=True))
        kept, summed = (tuple([i for i in order if roles[i] == role]) for role in (_KEPT, _SUMMED))
        return _is_matrix(moves, kept, summed)

    def _stored(self, operand: _Operand, batch: _Order, inner: _Order) -> Load:
        load = operand.load
        if not operand.needs_copy:
            return load
        # A copy is fastest when it keeps the innermost axis innermost.
        innermost = _outermost_first((*operand.kept, *inner), index_strides(load, self.strides))[-1]
        batch = tuple([index for index in batch if index in load.free])
        order = (*batch, *operand.kept, *inner) if innermost in inner else (*batch, *inner, *operand.kept)
        copy = self._copy(load, load.free, order)
        if covers(load.tensor, load.subscripts):
            self.copies.setdefault(load.tensor, []).append(copy)
        return Load(copy, load.free)
