"""Reads a sparse tensor where its absent zeros matter: made dense, whole or by blocks, or looked up."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import Boundary, Expression, Index, Load, Reduce, Tensor, free_indices
from tensorcalc.language.positions import linear, padding, unwrapped, whole
from tensorcalc.language.rewriting import fresh_index, rewrite, substitute
from tensorcalc.language.shapes import axis_indices, size, volume
from tensorcalc.language.sizes import typical
from tensorcalc.language.statements import Define
from tensorcalc.language.traversal import walk
from tensorcalc.planning.sparse.patterns import OnPattern, Pattern, block_start, looked_up, made_dense

#: A larger array is made dense by blocks, of about the second number of entries.
LARGEST_WHOLE, _BLOCK = 2**22, 2**20
#: Looking an entry up costs as much as making this many dense.
_PER_LOOKUP = 64


@dataclass(slots=True)
class DenseReader:
    block: Block
    stored: dict[Tensor, OnPattern]
    dense: dict[Tensor, Tensor] = field(default_factory=dict)
    #: The patterns in which no two entries may have one position.
    distinct: set[Pattern] = field(default_factory=set)
    #: For `explain`, by the tensor that makes each true.
    notes: dict[str, str] = field(default_factory=dict)

    def whole(self, tensor: Tensor) -> Tensor:
        if tensor in self.stored and tensor not in self.dense:
            self.dense[tensor] = made_dense(tensor, self.stored[tensor], self.block)
            self.notes[self.dense[tensor].name] = f"{tensor.name} is made dense"
        return self.dense.get(tensor, tensor)

    def with_dense_reads(self, expression: Expression) -> Expression:
        def rule(node: Expression) -> Expression | None:
            if not (isinstance(node, Load) and (own := self.stored.get(node.tensor))):
                return None
            picks = [node.subscripts[axis] for axis in own.axes]
            dense = volume(axis_indices(own.pattern.shape))
            is_few = dense > _BLOCK and _PER_LOOKUP * volume(free_indices(picks)) < dense
            is_plain = all([getattr(each, "kind", "clamp") == "clamp" for each in picks])
            if not (is_few and is_plain) or padding(node.subscripts):
                return Load(self.whole(node.tensor), node.subscripts)
            self.distinct.add(own.pattern)
            positions = list(map(self._checked, picks, own.pattern.shape))
            return looked_up(own, positions, own.dense_part(node.subscripts), self.block)

        return rewrite(expression, rule)

    def _checked(self, subscript: Expression, length: Expression) -> Expression:
        """The position. One from an index array is read through a gather, which checks it."""
        if not isinstance(subscript, Boundary) and linear(unwrapped(subscript)).is_checked:
            return unwrapped(subscript)
        (index,) = axis_indices([length])
        return Load(self.block.define("position", [index], index), (subscript,))

    def add_by_blocks(self, statement: Define) -> bool:
        """Split an index of a large reduction in two, so that the planner can cut along the outer one."""
        body = statement.body
        large = [
            each
            for each in statement.loads
            if each.tensor in self.stored and size(each.tensor) > LARGEST_WHOLE
        ]
        if not (large and isinstance(body, Reduce)) or _PER_LOOKUP * volume(large[0].free) < size(
            large[0].tensor
        ):
            return False
        load, stored = large[0], self.stored[large[0].tensor]
        index, length = load.subscripts[stored.axes[0]], stored.pattern.shape[0]
        entries = max(_BLOCK, 4 * typical(stored.pattern.entry.length))
        count = 1 << max(1, (entries * typical(whole(length)) // typical(size(load.tensor))).bit_length() - 1)
        is_reduced = index in body.indices
        if not (isinstance(index, Index) and index.extent is length and index.length >= 2 * count):
            return False
        if is_reduced and (body.reduction.startswith("arg") or index in statement.indices):
            return False
        taken = [node for node in walk(body) if isinstance(node, Index)]
        rows = (
            fresh_index(Index("block", build.integer(-(-index.length // count))), taken),
            fresh_index(Index("row", build.integer(count)), taken),
        )
        blocks = made_dense(load.tensor, stored, self.block, rows)
        self.notes[blocks.name] = f"{load.tensor.name} is made dense by blocks of {count} rows"
        own = Load(
            blocks,
            (rows[0], *[rows[1] if n == stored.axes[0] else each for n, each in enumerate(load.subscripts)]),
        )
        position = build.add(block_start(rows, length), rows[1])
        term = rewrite(body.body, lambda node: own if node is load else None)
        term = self.with_dense_reads(substitute(term, {index: Boundary("clamp", position)}))
        if is_reduced:
            is_new = build.call("greater_equal", position, build.multiply(rows[0], count))
            term = build.where(is_new, term, build.identity(body.reduction, term.dtype))
            total = build.reduce(
                body.reduction, [*rows, *[each for each in body.indices if each is not index]], term
            )
            self.block.statements.append(replace(statement, body=total))
            return True
        others = [each for each in statement.indices if each is not index]
        parts = self.block.define(
            statement.target.name, [*rows, *others], build.reduce(body.reduction, body.indices, term)
        )
        number = build.call("floor_divide", index, count)
        within = build.subtract(index, substitute(block_start(rows, length), {rows[0]: number}))
        self.block.statements.append(replace(statement, body=Load(parts, (number, within, *others))))
        return True
