"""Writes new statements, under names that do not clash."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from tensorcalc.language import build
from tensorcalc.language.expressions import (
    INTEGER,
    DType,
    Expression,
    Index,
    Load,
    Number,
    Tensor,
    free_indices,
)
from tensorcalc.language.rewriting import fresh_index
from tensorcalc.language.shapes import (
    axis_indices,
)
from tensorcalc.language.statements import (
    Define,
    Factor,
    Lengthwise,
    Routine,
    Scatter,
    Statement,
    factor_types,
    with_tensors,
)


class Block:
    """Statements being written, and the names that are taken."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.statements: list[Statement] = []
        self._taken = set(taken)
        self._counts: dict[str, int] = {}

    @classmethod
    def beside(cls, routine: Routine) -> Block:
        """An empty block whose new names do not clash with those of `routine`."""
        return cls(tensor.name for tensor in routine.tensors)

    def within(self) -> Block:
        """An empty block that draws on the same names, for the body of a recurrence."""
        inner = Block()
        inner._taken, inner._counts = self._taken, self._counts
        return inner

    def apart(self) -> Block:
        """An empty block for a trial, whose names stay free here until `reserve` is given them."""
        return Block(self._taken)

    def reserve(self, other: Block) -> None:
        self._taken |= other._taken

    def name(self, wish: str) -> str:
        name = wish
        while name in self._taken:
            self._counts[wish] = self._counts.get(wish, 1) + 1
            name = f"{wish}{'_' * wish[-1].isdigit()}{self._counts[wish]}"
        self._taken.add(name)
        return name

    def tensor(self, wish: str, shape: Sequence[Expression], dtype: DType) -> Tensor:
        return Tensor(self.name(wish), tuple(shape), dtype)

    def define(self, wish: str, indices: Sequence[Index], body: Expression) -> Tensor:
        target = self.tensor(wish, [index.extent for index in indices], body.dtype)
        self.statements.append(Define(target, tuple(indices), body))
        return target

    def full(self, wish: str, shape: Sequence[Expression], value: Number, dtype: DType) -> Tensor:
        return self.define(wish, axis_indices(shape), build.constant(value, dtype))

    def store(self, body: Expression, wish: str = "t") -> Load:
        """Give `body` a statement of its own, and read it back."""
        return Load(self.define(wish, body.free, body), body.free)

    def scatter(
        self,
        wish: str,
        base: Tensor | Sequence[Expression],
        subscripts: Sequence[Expression],
        indices: Sequence[Index],
        body: Expression,
        combine: str = "sum",
    ) -> Tensor:
        """Add a `Scatter` onto `base`, which is a tensor, or the shape of the zeros to start from."""
        start, shape = (base, base.shape) if isinstance(base, Tensor) else (None, base)
        target = self.tensor(wish, shape, body.dtype)
        self.statements.append(Scatter(target, start, tuple(subscripts), tuple(indices), body, combine))
        return target

    def factors(self, function: str, operands: Sequence[Tensor], wishes: Sequence[str]) -> list[Tensor]:
        types = zip(wishes, factor_types(function, operands), strict=True)
        targets = [self.tensor(wish, shape, dtype) for wish, (shape, dtype) in types]
        self.statements += [
            Factor(each, function, part, tuple(operands)) for part, each in enumerate(targets)
        ]
        return targets

    def running(
        self,
        function: str,
        values: Sequence[Expression],
        index: Index,
        is_reversed: bool,
        names: tuple[str, str] = ("t", "running"),
    ) -> Load:
        """Add a running reduction of `values` along `index`, and read it back."""
        entry = free_indices([*values, index])
        operands = tuple([self.define(names[0], entry, value) for value in values])
        target = self.tensor(names[1], operands[0].shape, operands[0].dtype)
        axis = entry.index(index) - len(entry)
        self.statements.append(Lengthwise(target, function, 0, operands, axis, is_reversed))
        return Load(target, entry)

    def sorted(self, keys: Expression, old: Index, new: Index, is_reversed: bool) -> tuple[Load, Load]:
        """Add a sort along `old`, and read its values and their positions back along `new`."""
        operand, axis = self.store(keys, "key").tensor, keys.free.index(old) - len(keys.free)
        entry = tuple([new if index is old else index for index in keys.free])
        shape = [index.extent for index in entry]
        targets = self.tensor("sorted", shape, keys.dtype), self.tensor("order", shape, INTEGER)
        self.statements += [
            Lengthwise(each, "sort", part, (operand,), axis, is_reversed) for part, each in enumerate(targets)
        ]
        return Load(targets[0], entry), Load(targets[1], entry)

    def include(self, routine: Routine, inputs: Mapping[Tensor, Tensor] | None = None) -> list[Tensor]:
        """Add `routine`, with `inputs` replaced and with new names for its targets. Returns its outputs."""
        renamed = dict(inputs or {})
        for statement in routine.statements:
            old = statement.target
            renamed[old] = self.tensor(old.name, old.shape, old.dtype)
            self.statements.append(with_tensors(statement, renamed))
        return [renamed.get(output, output) for output in routine.outputs]


def embed_diagonals(subscripts: Sequence[Expression], body: Expression) -> tuple[list[Index], Expression]:
    """For bare subscripts that may repeat: distinct indices, and a body that is zero off the diagonals."""
    indices: list[Index] = []
    for subscript in subscripts:
        (index,) = subscript.free
        if index in indices:
            twin = fresh_index(index, [*free_indices(subscripts), *indices])
            body = build.where(build.call("equal", index, twin), body, build.constant(0, body.dtype))
            index = twin
        indices.append(index)
    return indices, body
