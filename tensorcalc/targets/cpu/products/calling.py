"""Writes a call of the kernel into the driver's table."""

from __future__ import annotations

import math

from tensorcalc.language import build
from tensorcalc.language.expressions import Index, Load
from tensorcalc.language.positions import linear
from tensorcalc.language.shapes import volume
from tensorcalc.language.sizes import same
from tensorcalc.planning.plan import OwnProduct, index_strides
from tensorcalc.targets.cpu.expressions import Memory
from tensorcalc.targets.cpu.machine_code import host
from tensorcalc.targets.cpu.products.kernel import Numbers, product_kernel, room
from tensorcalc.targets.cpu.table import KERNEL, Buffer


def write_product(step: OwnProduct, memory: Memory) -> None:
    statement, pair, parts, machine = step.statement, step.pair, step.parts, host()
    assert machine is not None
    target, entry = statement.target, statement.target.dtype.itemsize
    memory.allocate(target, is_zeroed=step.adds or bool(step.reach))
    loads = [
        each for each in (Load(target, statement.subscripts), pair.left, pair.right) if isinstance(each, Load)
    ]
    moves = [index_strides(load, memory.strides) for load in loads]
    places: list[int | Buffer] = []
    for load in loads:
        steps = zip(load.subscripts, memory.strides[load.tensor], strict=True)
        places += [memory.buffers[load.tensor], entry * sum([linear(each).offset * n for each, n in steps])]
    groups = [pair.batch, pair.rows, pair.inner, pair.columns]
    for end in (step.reach.first, step.reach.stop) if step.reach else (target, target):
        places += [memory.buffers[end], 0]
    axes = [_merged(group or (Index("#one", build.ONE),), moves, entry) for group in groups]
    between_parts = entry * memory.strides[target][0] if parts.terms > 1 else 0
    numbers = Numbers(
        *parts[:3],
        between_parts,
        step.adds,
        step.packs_left,
        groups.index((step.reach.index,)) if step.reach else 0,
        tuple(map(volume, groups)),
        tuple(map(len, axes)),
    )
    tasks = volume(pair.batch) * math.prod(parts[:3]) if parts.is_shared else 1
    memory.table.code.append(code := product_kernel(target.dtype, machine))
    words = [word for group in axes for axis in group for word in axis]
    memory.table.add(KERNEL, code.address, room(), len(places) // 2, tasks, *places, *numbers.words(), *words)


def _merged(group: tuple[Index, ...], moves: list[dict[Index, int]], entry: int) -> list[list[int]]:
    """The length and the steps of each axis, the fastest first. Indices that continue one another are one."""
    axes: list[list[int]] = []
    for index in reversed(group):
        steps = [entry * each.get(index, 0) for each in moves]
        if axes and all([same(new, old * axes[-1][0]) for new, old in zip(steps, axes[-1][1:], strict=True)]):
            axes[-1][0] *= index.length
        else:
            axes.append([index.length, *steps])
    return axes
