"""Turns the large loops of a plan into kernels, with the copies that they want before and after them."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import Call, Expression, Index, Load, Reduce, Tensor, free_indices
from tensorcalc.language.functions import REDUCTIONS
from tensorcalc.language.positions import is_padded, linear, unwrapped
from tensorcalc.language.rewriting import rewrite
from tensorcalc.language.shapes import axis_indices, volume
from tensorcalc.language.sizes import same, source
from tensorcalc.language.statements import Define, Scatter, Statement, with_tensors
from tensorcalc.planning import rates
from tensorcalc.planning.convolutions import with_edges_written_out
from tensorcalc.planning.costs import is_copy, points
from tensorcalc.planning.plan import (
    PART,
    Factorisation,
    MatrixProduct,
    Plan,
    Pointwise,
    Redo,
    Step,
    Strides,
    View,
    axes_in_memory,
    dense_strides,
    reads_of,
    statements_of,
)
from tensorcalc.planning.takeovers import entrywise_operand
from tensorcalc.targets.cpu.kernels.across_tile import SINGLE_TERMS, outer_nodes
from tensorcalc.targets.cpu.kernels.blocking import choose_blocking, task_count
from tensorcalc.targets.cpu.kernels.buckets import in_buckets
from tensorcalc.targets.cpu.kernels.compacting import through_own_rows
from tensorcalc.targets.cpu.kernels.estimates import CONFLICTING_STRIDE, Workload, is_contiguous
from tensorcalc.targets.cpu.kernels.merging import with_scatters_merged
from tensorcalc.targets.cpu.kernels.nest import (
    Blocking,
    Buckets,
    Kernel,
    Output,
    Segments,
    Tiling,
    block_count,
    output_of,
    rough,
)
from tensorcalc.targets.cpu.kernels.segments import segments_of, tiling_by_rows
from tensorcalc.targets.cpu.kernels.short_cuts import redo_for_nan, with_mask_outside, without_shifted_scatter
from tensorcalc.targets.cpu.kernels.tiling import MOST_COPIES, Choice, choose_tiling
from tensorcalc.targets.cpu.machine_code import Machine, host
from tensorcalc.targets.cpu.support import can_compile, is_worth_compiling

#: How far back a statement looks for another to share a pass with.
_WINDOW = 12
_MOST_OUTPUTS = 6
_LEAST_SHARED_COPY = 2**15


def with_kernels(plan: Plan, short_cuts: bool) -> Plan:
    """The plan with its large loops scheduled."""
    machine = host()
    assert machine is not None
    redos: dict[Tensor, Redo] = {}

    def masked(step: Step) -> Step:
        is_kernel = type(step) is Pointwise and is_worth_compiling(step.statements[0], plan.is_tile)
        if not (found := is_kernel and with_mask_outside(statements_of(step)[0])):
            return step
        redos[found[0].target] = found[1]
        return Pointwise((found[0],))

    if short_cuts:
        plan = replace(
            plan, steps=tuple([masked(each) for step in plan.steps for each in without_shifted_scatter(step)])
        )
    names = [tensor.name for tensor in plan.strides]
    # BLAS has threads of its own, which ours would be in the way of.
    is_back_to_back = plan.is_repeated and not any(
        [isinstance(step, MatrixProduct | Factorisation) for step in plan.steps]
    )
    scheduler = _Scheduler(
        machine, Block(names), dict(plan.strides), plan.is_repeated, is_back_to_back, plan.is_tile
    )
    loops = [step.statements[0] for step in plan.steps if type(step) is Pointwise]
    scheduler.by_rows.update([each.target for each in loops if segments_of(each)])
    if not plan.is_tight:
        plan = replace(plan, steps=tuple([each for step in plan.steps for each in scheduler.extended(step)]))
        plan = replace(plan, steps=tuple([each for step in plan.steps for each in scheduler.compacted(step)]))
    if not plan.is_tile and (plan.is_repeated or not plan.is_tight):
        plan = replace(plan, steps=tuple([each for step in plan.steps for each in scheduler.sorted(step)]))
    if not plan.is_tight:
        plan = with_scatters_merged(plan, {*scheduler.buckets, *scheduler.by_rows})
    large = [
        type(step) is Pointwise
        # A copy by one thread would draw the other threads' parts out of their caches.
        and (
            is_worth_compiling(own := step.statements[0], plan.is_tile)
            or (is_back_to_back and _is_large_copy(own))
        )
        for step in plan.steps
    ]
    if plan.is_repeated:
        views = [step.statements[0].target for step in plan.steps if isinstance(step, View)]
        scheduler.cold.update(views, plan.outputs[len(plan.donated) :])
    if plan.is_tile:
        scheduler.far.update(plan.outputs)
        scheduler.cold.update(plan.inputs, plan.outputs)
    steps = scheduler.grouped(plan.steps, large)
    last_read = {tensor: number for number, (step, _) in enumerate(steps) for tensor in reads_of(step)}
    kept = {*set(plan.inputs).difference(plan.donated), *plan.outputs}
    for number, (step, choice) in enumerate(steps):
        if choice is None:
            scheduler.steps.append(step)
        else:
            dying = [each for each in reads_of(step) if last_read[each] == number and each not in kept]
            statements = statements_of(step)
            redo = redo_for_nan(statements[0]) if short_cuts and len(statements) == 1 else None
            scheduler.add_kernel(statements, choice, dying, without_nan=bool(redo))
            scheduler.steps += [redo] if redo else []
            scheduler.steps += [redos[each.target] for each in statements if each.target in redos]
    return replace(plan, steps=tuple(scheduler.steps), strides=scheduler.strides)


def _is_large_copy(statement: Statement) -> bool:
    return is_copy(statement) and points(statement) >= _LEAST_SHARED_COPY and can_compile(statement)


@dataclass(slots=True)
class _Scheduler:
    machine: Machine
    block: Block
    strides: dict[Tensor, Strides]
    is_repeated: bool
    is_back_to_back: bool
    is_tile: bool
    #: The slices of stacks, and a tile's pieces, that no kernel has touched yet.
    cold: set[Tensor] = field(default_factory=set)
    #: A tile's pieces of the results.
    far: set[Tensor] = field(default_factory=set)
    steps: list[Step] = field(default_factory=list)
    choices: dict[Hashable, Choice] = field(default_factory=dict)
    #: The targets of scatters by the sorted rows of a sparse matrix.
    by_rows: set[Tensor] = field(default_factory=set)
    #: The targets of scattered sums in which each entry gets at most one term that is not zero.
    rounded_once: set[Tensor] = field(default_factory=set)
    #: By the target of a scatter.
    buckets: dict[Tensor, Buckets] = field(default_factory=dict)

    def _is_plain_kernel(self, step: Step) -> bool:
        own = step.statements[0] if type(step) is Pointwise else None
        return own is not None and own.target not in self.by_rows and is_worth_compiling(own)

    def compacted(self, step: Step) -> list[Step]:
        is_kernel = self._is_plain_kernel(step)
        if not (found := is_kernel and through_own_rows(statements_of(step)[0], self.block)):
            return [step]
        self.strides.update({each.target: dense_strides(each.target.lengths) for each in found[:2]})
        self.rounded_once.add(found[2].target)
        return [Pointwise((each,)) for each in found]

    def sorted(self, step: Step) -> list[Step]:
        is_kernel = self._is_plain_kernel(step)
        if not (found := is_kernel and in_buckets(statements_of(step)[0], self.block)):
            return [step]
        keys, sort, scatter, self.buckets[scatter.target] = found
        self.strides.update({each.target: (1,) for each in (keys, sort)})
        return [Pointwise((keys,)), Factorisation((sort,)), Pointwise((scatter,))]

    def extended(self, step: Step) -> list[Step]:
        if not (type(step) is Pointwise and is_worth_compiling(step.statements[0], self.is_tile)):
            return [step]
        copies = self.block.within()
        statement = with_edges_written_out(step.statements[0], copies)
        for each in copies.statements:
            axes = axes_in_memory(each.reads[0], self.strides[each.reads[0]])
            self.strides[each.target] = dense_strides(each.target.lengths, axes)
        return [Pointwise((each,)) for each in (*copies.statements, statement)]

    def _work(self, statements: Sequence[Statement]) -> Workload:
        return Workload.of([output_of(statement) for statement in statements], self.strides, self.far)

    def _choice(self, statements: Sequence[Statement]) -> Choice:
        """Long programs repeat their statements under other names, and the choice is the same for each."""
        if buckets := self.buckets.get(statements[0].target):
            return choose_tiling(self._work(statements), self.machine, buckets.index)
        tensors = dict.fromkeys(
            [each for statement in statements for each in (statement.target, *statement.reads)]
        )
        numbered = {each: Tensor(f"#{n}", each.shape, each.dtype) for n, each in enumerate(tensors)}
        strides = {numbered[each]: self.strides[each] for each in tensors}
        key = (
            tuple([with_tensors(statement, numbered) for statement in statements]),
            tuple(map(source, [step for each in strides.values() for step in each])),
            frozenset([numbered[each] for each in tensors if each in self.far]),
        )
        if key not in self.choices:
            self.choices[key] = choose_tiling(
                Workload.of(list(map(output_of, key[0])), strides, key[2]), self.machine
            )
        choice, named = self.choices[key], dict(zip(numbered.values(), numbered, strict=True))

        def own(loads: Sequence[Load]) -> tuple[Load, ...]:
            return tuple([Load(named[load.tensor], load.subscripts) for load in loads])

        return Choice(
            choice.cycles, replace(choice.tiling, panels=own(choice.tiling.panels)), own(choice.packed)
        )

    def grouped(self, steps: Sequence[Step], large: Sequence[bool]) -> list[tuple[Step, Choice | None]]:
        """Move a loop down into a later one that computes the same terms, where that is cheaper."""
        result: list[tuple[Step, Choice | None]] = []
        for step, is_large in zip(steps, large, strict=True):
            choice = self._choice(statements_of(step)) if is_large else None
            needed = set(reads_of(step))
            for place in reversed(range(max(0, len(result) - _WINDOW), len(result))) if choice else ():
                earlier, own = result[place]
                both = (*statements_of(earlier), *statements_of(step))
                is_free = needed.isdisjoint(statement.target for statement in statements_of(earlier))
                is_free = is_free and {*self.buckets, *self.by_rows}.isdisjoint(
                    [each.target for each in both]
                )
                if own and choice and is_free and _can_share_a_pass(both):
                    joint = self._choice(both)
                    if joint.cycles < 0.9 * (own.cycles + choice.cycles):
                        step, choice = Pointwise(both), joint
                        del result[place]
                needed.update(reads_of(earlier))
            result.append((step, choice))
        return result

    def _add(self, statement: Statement, dying: Sequence[Tensor] = ()) -> None:
        if is_worth_compiling(statement, self.is_tile):
            self.add_kernel([statement], self._choice([statement]), dying)
        else:
            self.steps.append(Pointwise((statement,)))

    def add_kernel(
        self,
        statements: Sequence[Statement],
        choice: Choice,
        dying: Sequence[Tensor],
        without_nan: bool = False,
    ) -> None:
        if statements[0].target in self.by_rows and (segments := segments_of(statements[0])):
            self._add_by_rows(statements[0], segments, choice.cycles, dying)
            return
        tiling = choice.tiling
        packs: dict[Expression, Expression] = {load: self._packed(load, tiling) for load in choice.packed}
        statements = (
            [each.map(lambda expression: rewrite(expression, packs.get)) for each in statements]
            if packs
            else statements
        )
        work = self._work(statements)
        blocking = choose_blocking(work, tiling, choice.cycles, self.is_back_to_back, self.is_tile)
        if (buckets := self.buckets.get(statements[0].target)) and tiling.starts_with(buckets.index):
            blocking = Blocking({}, (), buckets=buckets)
        read = [tensor for statement in statements for tensor in statement.reads]
        loaded = {load.tensor for statement in statements for load in statement.loads}
        reusable = [tensor for tensor in dying if read.count(tensor) == 1 and tensor not in loaded]
        inside: list[Statement] = []
        after: list[Statement] = []
        for output, access in zip(work.outputs, work.writes, strict=True):
            parts = block_count(blocking.shared[0], tiling, blocking) if blocking.private else 1
            parts = 1 if blocking.private and output.tells_apart(blocking.shared[0]) else parts
            visits = _visits(output, tiling, blocking)
            if isinstance(output.statement, Define) and visits == 1:
                inside.append(output.statement)
                continue
            dtype = output.term.dtype
            is_long = visits > SINGLE_TERMS * parts and output.place.tensor not in self.rounded_once
            if output.combine == "sum" and dtype.kind in "fc" and is_long:
                dtype = np.result_type(dtype, np.float64)
            repacks = (
                visits > 4
                and tiling.vector in output.place.subscripts
                and not is_contiguous(access, tiling.vector)
            )
            if parts > 1 or output.finaliser or dtype != output.place.dtype or repacks:
                partial, finishing = self._through_scratch(output, tiling, parts, dtype)
                inside.append(partial)
                after.append(finishing)
            else:
                inside.append(self._in_place(output, reusable))
        may_overwrite = (
            self.is_repeated
            and len(inside) == 1
            and not (without_nan or tiling.panels or work.outputs[0].combine)
        )
        overwritten = entrywise_operand(inside[0], dying, self.strides) if may_overwrite else None
        cold = {
            each.load.tensor: each.load
            for each in (*work.reads, *work.writes)
            if each.load.tensor in self.cold
        }
        streamed = [load for load in cold.values() if set(load.free) == set(tiling.loops) and not after]
        self.cold.difference_update(cold)
        self.steps.append(
            Kernel(tuple(inside), tiling, blocking, choice.cycles, without_nan, overwritten, tuple(streamed))
        )
        for statement in after:
            self._add(statement)

    def _add_by_rows(
        self, statement: Statement, segments: Segments, cycles: float, dying: Sequence[Tensor]
    ) -> None:
        loaded = {load.tensor for load in statement.loads}
        scatter = self._in_place(output_of(statement), [tensor for tensor in dying if tensor not in loaded])
        tasks = task_count(cycles, self.is_back_to_back) if not self.is_tile else 1
        tiling = tiling_by_rows(scatter, segments, self.strides, self.machine)
        self.steps.append(
            Kernel((scatter,), tiling, Blocking({}, (), segments=replace(segments, tasks=tasks)), cycles)
        )

    def _packed(self, load: Load, tiling: Tiling) -> Load:
        """A copy of what `load` reads, contiguous along the vector axis."""
        ranks = {index: depth for depth, index in enumerate(tiling.loops)} | {tiling.vector: math.inf}
        indices = tuple(sorted(load.free, key=lambda index: ranks.get(index, len(ranks))))
        shape = [index.extent for index in indices]
        conflicts = (
            len(indices) > 1
            and rough(indices[-1].length) * load.dtype.itemsize % (CONFLICTING_STRIDE // 2) == 0
        )
        if conflicts:
            shape[-1] = build.integer(indices[-1].length + rates.CACHE_LINE // load.dtype.itemsize)
        target = self.block.tensor(load.tensor.name, shape, load.dtype)
        self.strides[target] = dense_strides(target.lengths)
        self._add(
            Scatter(target, None, indices, indices, load, "set")
            if conflicts
            else Define(target, indices, load)
        )
        return Load(target, indices)

    def _in_place(self, output: Output, reusable: Sequence[Tensor]) -> Scatter:
        """The output as a scatter whose base, if it has one, may be overwritten."""
        statement, target = output.statement, output.place.tensor
        base = statement.base if isinstance(statement, Scatter) else None
        if base and not (base in reusable and all(map(same, self.strides[base], self.strides[target]))):
            entry = axis_indices(target.shape)
            copy = self.block.tensor(base.name, target.shape, target.dtype)
            self.strides[copy] = self.strides[target]
            self._add(Define(copy, entry, Load(base, entry)))
            base = copy
        return Scatter(
            target, base, output.place.subscripts, _all_indices(output), output.term, output.combine or "set"
        )

    def _through_scratch(
        self, output: Output, tiling: Tiling, parts: int, dtype: np.dtype
    ) -> tuple[Scatter, Define]:
        """A scatter into `parts` private copies of the target, and the statement that joins them."""
        statement, target, subscripts = output.statement, output.place.tensor, output.place.subscripts
        combine, part = output.combine or "set", Index(PART, build.integer(parts))
        scratch = self.block.tensor(f"{target.name}_parts", (part.extent, *target.shape), dtype)
        axes = axes_in_memory(target, self.strides[target])
        if same(tiling.lengths[tiling.vector], tiling.vector.length):
            axes = tuple(sorted(axes, key=lambda axis: subscripts[axis] is tiling.vector))
        self.strides[scratch] = dense_strides(scratch.lengths, (0, *[axis + 1 for axis in axes]))
        entry = statement.indices if isinstance(statement, Define) else axis_indices(target.shape)
        total = (
            build.reduce(combine, [part], Load(scratch, (part, *entry)))
            if parts > 1
            else Load(scratch, (build.ZERO, *entry))
        )
        if isinstance(statement, Scatter) and statement.base:
            total = build.call(REDUCTIONS[combine].combine or "", Load(statement.base, entry), total)
        total = build.cast(total, output.term.dtype)
        body = (
            rewrite(output.finaliser, lambda node: total if node is output.total else None)
            if output.finaliser
            else total
        )
        first = part if parts > 1 else build.ZERO
        return Scatter(
            scratch, None, (first, *subscripts), _all_indices(output), output.term, combine
        ), Define(target, entry, body)


def _all_indices(output: Output) -> tuple[Index, ...]:
    return tuple(dict.fromkeys([*output.statement.indices, *output.indices]))


def _visits(output: Output, tiling: Tiling, blocking: Blocking) -> int:
    """The most times that the kernel may come back to one entry. An index array may send all points there."""
    if output.combine is None:
        return 1
    level = tiling.level(output.place.free)
    counts = {index: count for index, count in tiling.copies.items() if index in output.place.free}
    for depth, index in enumerate(tiling.loops):
        if index in output.place.free:
            counts[index] = tiling.lengths[index]
        elif depth < level:
            counts[index] = -(-tiling.lengths[index] // tiling.step(index))
        elif index in blocking.sizes:
            counts[index] = block_count(index, tiling, blocking)
    # In `y[i+k]`, an entry and `k` leave one value of `i`.
    for subscript in output.place.subscripts:
        form = linear(unwrapped(subscript) if is_padded(subscript) else subscript)
        if form.is_affine and subscript.free:
            elsewhere = free_indices([each for each in output.place.subscripts if each is not subscript])
            own = [index for index in counts if index in form.terms and index not in elsewhere]
            if own:
                del counts[max(own, key=lambda index: rough(counts[index]))]
    return math.prod([count for index, count in counts.items() if not output.tells_apart(index)])


def _can_share_a_pass(statements: Sequence[Statement]) -> bool:
    """Whether the statements compute one term over the same indices, but for short ones of their own."""
    outputs = [output_of(statement) for statement in statements]
    common = set.intersection(*[set(output.indices) for output in outputs])
    if len(outputs) > _MOST_OUTPUTS or any(
        volume(set(each.indices) - common) > MOST_COPIES for each in outputs
    ):
        return False
    terms = [{node for node in outer_nodes(each.term) if isinstance(node, Call | Reduce)} for each in outputs]
    return bool(common) and any(common <= set(node.free) for node in terms[0] & terms[-1])
