"""Turns a fused routine into the steps of a plan: each statement gets a route, and each tensor a layout."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import Expression, Index, Load, Tensor
from tensorcalc.language.rewriting import rebuild
from tensorcalc.language.shapes import axis_indices, covers, size
from tensorcalc.language.sizes import same
from tensorcalc.language.statements import (
    Define,
    Iteration,
    Loop,
    Opaque,
    Port,
    Routine,
    Scan,
    Scatter,
    Statement,
)
from tensorcalc.language.tables import with_early_reads
from tensorcalc.language.verifier import verified
from tensorcalc.language.winners import may_have_contests
from tensorcalc.planning import blas
from tensorcalc.planning.blocks import in_blocks
from tensorcalc.planning.checks import Check, checks_for
from tensorcalc.planning.layouts import Layouts, MatrixOperand
from tensorcalc.planning.patterns import (
    Pair,
    as_exclusive_product,
    as_matrix_product,
    as_own_product,
    with_factors,
)
from tensorcalc.planning.plan import (
    PART,
    Compiled,
    Factorisation,
    MatrixProduct,
    Order,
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
    outermost_first,
    verified_plan,
)
from tensorcalc.planning.products import arranged
from tensorcalc.planning.reaches import reach_of
from tensorcalc.planning.recurrences import grouped, inlined_plan, rough_steps, stepped
from tensorcalc.planning.routes import (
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


def lay_out(routine: Routine, input_strides: Sequence[Strides], placing: Placing, carried: int = 0) -> Plan:
    """The plan of a fused routine. The last `carried` inputs of a recurrence's body may be overwritten."""
    target, donated = placing.target, routine.inputs[len(routine.inputs) - carried :]
    if is_repeated := bool(placing.repeats):
        routine = with_products_in_order(with_early_reads(with_late_results(routine), donated))
    elif target.compiles:
        routine = verified(with_wavefronts(routine), "with_wavefronts")
        if any([isinstance(each, Scan) for each in routine.statements]) and may_have_contests(routine):
            placing = replace(placing, is_uncontested=False)
    swaps = symmetries(routine.statements) if target.compiles else {}
    if target.compiles and any([wants_threads(each, target) for each in routine.statements]):
        placing = replace(placing, has_threads=True)
    if target.compiles and any([needs_blas(each, swaps, target) for each in routine.statements]):
        placing = replace(placing, has_blas=True)
    layouts = Layouts(routine, input_strides, placing)
    fixed = set(routine.inputs).difference(donated) if is_repeated else set()
    builder = _PlanBuilder(routine, placing, Block.beside(routine), layouts, swaps, fixed)
    for group in grouped(routine, placing):
        if isinstance(group, Routine):
            inlined = inlined_plan(group, layouts.strides, fixed)
            builder.steps.append(Compiled(replace(inlined, fuses=placing.is_uncontested)))
        else:
            builder.add_all(with_windows(group, builder.block) if is_repeated else group)
    outputs = builder.outputs(donated)
    plan = Plan(
        routine.inputs,
        tuple(builder.steps),
        outputs,
        layouts.strides,
        is_tight=placing.is_tight or is_repeated,
        donated=donated,
        is_repeated=is_repeated,
        is_tile=placing.is_tile,
    )
    return verified_plan(with_takeovers(target.with_kernels(plan, placing.short_cuts)))


@dataclass(slots=True)
class _PlanBuilder:
    routine: Routine
    placing: Placing
    block: Block
    layouts: Layouts
    swaps: dict[Tensor, Swap]
    #: In the body of a recurrence: the tensors that no step changes, and the views of them.
    fixed: set[Tensor]
    checked: set[Check] = field(default_factory=set)
    #: The least and the greatest positions that checks have needed. `f[I[n]]` and `f[I[n]+1]` share theirs.
    extremes: dict[Expression, Tensor] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)

    @property
    def strides(self) -> dict[Tensor, Strides]:
        return self.layouts.strides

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
                elif isinstance(statement, Loop):
                    self.steps.append(self._loop(together))
                else:
                    self.steps.append(Factorisation(tuple(together)))

    def outputs(self, donated: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """The routine's, copied where they have no memory of their own, or do not lie as they have to."""
        outputs, c_order = [], self.placing.c_order
        owned = {*set(self.routine.inputs).difference(donated), *self.fixed}
        for place, output in enumerate(self.routine.outputs):
            strides = self.strides[output]
            if (
                output in owned
                or (place >= len(donated) and output in donated)
                or (c_order and not all(map(same, strides, dense_strides(output.lengths))))
            ):
                entry = tuple([Index(f"i{axis}", extent) for axis, extent in enumerate(output.shape)])
                order = entry if c_order else tuple([entry[n] for n in axes_in_memory(output, strides)])
                output = self._copy(Load(output, entry), order)
            outputs.append(output)
            owned.add(output)
        return tuple(outputs)

    def _recurrence(self, results: Sequence[Scan]) -> Stepped:
        repeats = max(1, self.placing.repeats) * rough_steps(results[0].recurrence)
        placing = replace(self.placing, c_order=True, repeats=repeats)
        return stepped(results, self.strides, self.block, partial(lay_out, placing=placing))

    def _loop(self, results: Sequence[Loop]) -> Iteration[Plan]:
        """What comes out of tiles lies as they make it. Any other result, or carried value, is in C order."""
        loop, targets = results[0].iteration, {each.part: each.target for each in results}
        reads, writes = loop.reads, list(loop.writes)
        for part, (tensor, axis, combine) in enumerate(writes):
            own = targets.get(part) or self.block.tensor(tensor.name, tensor.shape, tensor.dtype)
            writes[part], self.strides[own] = Port(own, axis, combine), dense_strides(own.lengths)
        seen = [self.strides[port.tensor] for port in reads[: len(reads) - loop.carried]]
        seen += [dense_strides(port.tensor.lengths) for port in reads[len(seen) :]]
        placing = replace(self.placing, c_order=False, is_tight=True, repeats=0)
        if loop.tasks:
            c_order = not self.layouts.in_c_order.isdisjoint(targets.values())
            is_tile = self.placing.is_tile or loop.tasks > 1
            placing = replace(self.placing, c_order=c_order, is_cut=True, is_tile=is_tile)

        def planned(body: Routine) -> Plan:
            pieces = zip(body.inputs, [*seen, ()], strict=True)
            return lay_out(body, [_within(piece, strides) for piece, strides in pieces], placing)

        step = replace(loop.with_bodies(planned), writes=tuple(writes))
        body = step.bodies[loop.chunk]
        for (tensor, axis, _), piece in zip(writes, body.outputs, strict=True) if loop.tasks else ():
            # The axis that is cut has no place in a piece of length 1.
            axes = axes_in_memory(piece, body.strides[piece])
            axes = axes if axis is None or axis in axes else (axis, *axes)
            self.strides[tensor] = dense_strides(tensor.lengths, axes)
        return step

    def _add(self, statement: Define | Scatter) -> None:
        placing, pair = self.placing, as_matrix_product(statement)
        is_kernel = placing.target.will_compile(statement, placing.is_tile)
        # In a tile, a product with a vector is a loop like any other, and may share a pass.
        pair = None if pair and placing.is_tile and is_kernel and not pair.is_dense else pair
        is_window = placing.repeats and is_moving_window(statement)
        own = as_own_product(statement) if placing.target.compiles and placing.has_room else None
        own = None if own and own.guarded and not placing.short_cuts else own
        is_whole = pair or own or is_window or is_kernel
        if not is_whole and (parts := in_blocks(statement, placing, self.block)):
            self.add_all(parts)
            return
        self._add_checks(statement)
        source = statement.body.tensor if isinstance(statement.body, Load) else None
        if is_window and isinstance(statement, Define) and source and source in self.fixed:
            self.strides[statement.target] = window_strides(statement, self.strides[source])
            self.fixed.add(statement.target)
            self.steps.append(View((statement,)))
        elif own and not pair:
            self._add_own_product(statement, own)
        elif pair and isinstance(statement, Define) and (placing.short_cuts or not pair.guarded):
            self._add_product(statement, pair)
        else:
            self._add_pointwise(statement)

    def _scalar(self, name: str, value: Expression) -> Tensor:
        tensor = self.block.define(name, (), value)
        self.add_all(self.block.statements[-1:])
        return tensor

    def _add_checks(self, statement: Define | Scatter) -> None:
        for check in checks_for(statement):
            if check not in self.checked:
                self.checked.add(check)
                extremes = [self._extreme(name, check.extreme(name)) for name in ("min", "max")]
                self.steps.append(replace(check, extremes=tuple(extremes)))

    def _extreme(self, name: str, value: Expression) -> Tensor:
        if value not in self.extremes:
            self.extremes[value] = self._scalar(name, value)
        return self.extremes[value]

    def _copy(self, load: Load, order: Order) -> Tensor:
        target = self.block.tensor(load.tensor.name, [index.extent for index in load.free], load.dtype)
        statement = Define(target, load.free, load)
        self.layouts.place(statement, order)
        self.steps.append(Pointwise((statement,)))
        return target

    def _add_pointwise(self, statement: Define | Scatter) -> None:
        self.layouts.place_loop(statement)
        if isinstance(statement, Define) and (product := as_exclusive_product(statement.body)):
            self.steps.append(OthersProduct(statement, product))
        else:
            self.steps.append(Pointwise((statement,)))

    def _add_own_product(self, statement: Define | Scatter, pair: Pair) -> None:
        target, pull = statement.target, 2 if statement.target in self.layouts.in_c_order else 0.5
        step, strides = arranged(statement, pair, self.strides, pull, self.placing)
        if self.placing.is_cut:
            block = self.block.within()
            step = replace(step, reach=reach_of(statement, pair, self.routine, block))
            self.add_all(block.statements)
        self.strides[target] = strides
        if step.parts.terms == 1:
            self.steps.append(step)
        else:
            part, entry = Index(PART, build.integer(step.parts.terms)), axis_indices(target.shape)
            sums = self.block.tensor(f"{target.name}_parts", (part.extent, *target.shape), target.dtype)
            self.strides[sums], combine = (size(target), *strides), "sum" if step.adds else "set"
            place = (part, *statement.subscripts)
            own = Scatter(sums, None, place, statement.indices, statement.body, combine)
            total = Define(target, entry, build.reduce("sum", [part], Load(sums, (part, *entry))))
            self.steps += [replace(step, statement=own), Pointwise((total,))]
        if pair.guarded:
            self._add_redo(statement, avoids_blas=True)

    def _add_redo(self, statement: Define | Scatter, avoids_blas: bool) -> None:
        """`mul_no_nan` differs from the plain product that ran only where that is NaN.

        As a statement of its own, the search for one is a loop, and does not wake the threads of BLAS.
        """
        is_right = all_finite(statement.target)
        self.steps.append(
            Redo(statement, Load(self._scalar("finite", is_right)) if avoids_blas else is_right)
        )

    def _add_product(self, statement: Define, pair: Pair) -> None:
        placing = self.placing
        if pair.guarded and placing.target.compiles:
            plain = rebuild(statement.body, [build.multiply(pair.left, pair.right)])
            self._add_product(replace(statement, body=plain), replace(pair, guarded=False))
            if statement.target.dtype.kind in "fc":
                self._add_redo(statement, placing.is_tile or (placing.has_threads and not placing.has_blas))
            return
        call = blas.with_fewest_copies(statement, pair, self.layouts)
        if not placing.target.compiles:
            self._add_call(statement, pair, call)
            return
        copied = blas.copied_entries(statement, call, self.layouts)
        is_halved = bool(self._mirror(statement, pair)) or blas.may_be_symmetric(pair)
        if as_own_product(statement) and self._prefers_our_kernel(pair, copied, is_halved):
            self._add_own_product(statement, pair)
        elif not is_halved and (looped := blas.looped(statement, pair, call.inner, copied, self.layouts)):
            self._add_call(statement, pair, looped)
        elif prefers_a_loop(pair, copied, is_halved, placing):
            self._add_pointwise(statement)
        else:
            self._add_call(statement, pair, call)

    def _prefers_our_kernel(self, pair: Pair, copied: int, is_halved: bool) -> bool:
        # Where a batch is innermost, a loop has its lanes along that.
        is_across = any(
            [index_strides(each, self.strides)[i] == 1 for each in pair.loads for i in pair.batch]
        )
        return self.placing.is_tile or (
            not is_across and prefers_our_kernel(pair, copied, is_halved, self.placing)
        )

    def _add_call(self, statement: Define, pair: Pair, call: blas.BlasCall) -> None:
        batch, first, inner, second = call
        left = self._stored(first, batch, inner)
        # A tensor times itself reads one copy twice, which BLAS then takes for a symmetric product.
        again = self.layouts.operand(second.load, second.kept, inner)
        second = again if second.needs_copy and not again.needs_copy else second
        right = self._stored(second, batch, inner)
        statement = replace(statement, body=with_factors(statement.body, left, right))
        self.layouts.place(statement, (*batch, *first.kept, *second.kept))
        pair = Pair(left, right, batch, first.kept, inner, second.kept, pair.guarded)
        self.steps.append(MatrixProduct(statement, pair, self._mirror(statement, pair)))

    def _stored(self, operand: MatrixOperand, batch: Order, inner: Order) -> Load:
        load, kept, needs_copy = operand
        if not needs_copy:
            return load
        # A copy is fastest when it keeps the innermost axis innermost.
        innermost = outermost_first((*kept, *inner), index_strides(load, self.strides))[-1]
        batch = tuple([index for index in batch if index in load.free])
        copy = self._copy(load, (*batch, *kept, *inner) if innermost in inner else (*batch, *inner, *kept))
        if covers(load.tensor, load.subscripts):
            self.layouts.copies.setdefault(load.tensor, []).append(copy)
        return Load(copy, load.free)

    def _mirror(self, statement: Define, pair: Pair) -> dict[Index, Index] | None:
        if statement.target not in self.swaps or not is_worth_halving(pair):
            return None
        partners = [statement.indices[axis] for axis in self.swaps[statement.target]]
        mirror = dict(zip(statement.indices, partners, strict=True))
        rows = tuple([mirror[index] for index in pair.rows])
        return mirror if set(rows) == set(pair.rows) and rows != pair.rows else None


def _within(piece: Tensor, strides: Strides) -> Strides:
    """Those of a piece of a tensor with these strides."""
    return tuple([0 if length == 1 else step for length, step in zip(piece.lengths, strides, strict=True)])
