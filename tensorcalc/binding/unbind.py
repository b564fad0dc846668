"""Writes a bound routine as a program in the notation again."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from tensorcalc.binding.naming import tensor_names, with_written_letters, written_letters
from tensorcalc.binding.spelling import Spelling
from tensorcalc.binding.steps import depends_on_steps
from tensorcalc.binding.unfolding import Entry, Repetition, Unfolding, base_and_rest, statements_in
from tensorcalc.language import build
from tensorcalc.language.along import Along
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import (
    ELLIPSIS,
    Boundary,
    Constant,
    Expression,
    Group,
    Index,
    Load,
    Reduce,
    Size,
    Tensor,
)
from tensorcalc.language.matrix_functions import MATRIX_FUNCTIONS
from tensorcalc.language.shapes import (
    axis_indices,
    axis_lengths,
    covers,
    ellipsis_place,
    is_ellipsis_extent,
    lines_up,
)
from tensorcalc.language.statements import (
    Define,
    Factor,
    Lengthwise,
    Routine,
    Scatter,
    Statement,
    factors_by_call,
    indices_of,
)
from tensorcalc.language.syntax import (
    Assignment,
    Axis,
    Decomposition,
    For,
    Operator,
    Rearrangement,
    Source,
    SourceStatement,
    Zeros,
    ZerosLike,
    names_read,
    outlined,
    target_names,
)
from tensorcalc.notation.words import unused_name

_OPERATORS: dict[str, Operator] = {"sum": "+=", "set": "=", "prod": "*="}


def unbind(
    routine: Routine,
    output_names: Sequence[str],
    real: bool,
    known: Collection[str],
    indices: Sequence[Index],
    assumed: Sequence[tuple[Expression, Expression]],
) -> Source:
    """The program of `routine`, whose inputs keep their names. The user chose `known` and `indices`.

    It refuses inputs for which the `assumed` pairs of lengths differ.
    """
    routine = with_written_letters(_with_own_outputs(routine), indices)
    unfolding = Unfolding(Block.beside(routine))
    entries = unfolding.entries(routine.statements, {*routine.inputs, *routine.outputs})
    statements = list(statements_in(entries))
    input_names = [tensor.name for tensor in routine.inputs]
    outputs = {
        unfolding.first(each).name: name for each, name in zip(routine.outputs, output_names, strict=True)
    }
    index_names = {index.name for statement in statements for index in indices_of(statement)}
    names = tensor_names(
        {name: name for name in input_names} | outputs, statements, unfolding, index_names, known
    )
    tensors = (*routine.inputs, *[each.target for each in statements], *unfolding.earlier, *unfolding.steps)
    scalars = {names[tensor.name] for tensor in tensors if not tensor.shape}
    read = [load for each in statements for load in each.loads if set(load.free).issubset(indices)]
    writer = _Unbinder(
        Spelling(names, scalars, set(input_names), Block([*names.values(), *index_names])),
        {tensor.shape: tensor for tensor in reversed(routine.inputs) if tensor.dtype.kind in "fc"},
        unfolding,
        indices,
        {
            load.tensor: load.free
            for load in read
            if load.free == load.subscripts and covers(load.tensor, load.free)
        },
        _transposes(statements, unfolding),
    )
    writer.write_all(entries)
    written = _needed(writer.spelling.statements, output_names)
    if gaps := [build.call("abs", build.subtract(*pair)) for pair in dict.fromkeys(assumed)]:
        # No length may be negative.
        length = writer.spelling.whole_number(build.negative(build.add(*gaps)))
        written = (Zeros(writer.spelling.spare_names.name("loops_keep_their_shapes"), (length,)), *written)
    return Source(written, tuple(input_names), tuple(output_names), "real" if real else "any")


def _transposes(statements: Sequence[Statement], unfolding: Unfolding) -> dict[Tensor, Define]:
    """The tensors that only reorder the axes of another, whose name keeps its meaning to the end."""
    return {
        each.target: each
        for each in (() if unfolding.steps else statements)
        if isinstance(each, Define) and isinstance(each.body, Load)
        if covers(each.body.tensor, each.body.subscripts)
        and each.body.tensor not in unfolding.earlier.values()
        if len(each.body.subscripts) == len(each.body.free) == len(each.indices)
    }


def _with_own_outputs(routine: Routine) -> Routine:
    """Copy each output that is an input or another output, since it needs a name of its own."""
    block = Block.beside(routine)
    outputs: list[Tensor] = []
    taken = set(routine.inputs)
    for output in routine.outputs:
        entry = axis_indices(output.shape)
        outputs.append(block.define(output.name, entry, Load(output, entry)) if output in taken else output)
        taken.add(output)
    return Routine(routine.inputs, (*routine.statements, *block.statements), tuple(outputs))


@dataclass(slots=True)
class _Unbinder:
    spelling: Spelling
    #: For each shape, an input that has it.
    models: dict[tuple[Expression, ...], Tensor]
    unfolding: Unfolding
    #: The user's indices, and for some tensors, those of them with which it is last read.
    indices: Sequence[Index]
    letters: dict[Tensor, tuple[Index, ...]]
    transposes: dict[Tensor, Define]

    def write_all(self, entries: Sequence[Entry]) -> None:
        calls = factors_by_call([each for each in entries if isinstance(each, Factor)])
        for entry in entries:
            if isinstance(entry, Repetition):
                self._write_loop(entry)
            elif isinstance(entry, Define | Scatter):
                self.write(entry, entry.target in self.unfolding.updated)
            elif isinstance(entry, Lengthwise) and entry.call in calls:
                self.write_lengthwise(entry, calls.pop(entry.call))
            elif isinstance(entry, Factor) and entry.call in calls:
                self.write_decomposition(calls.pop(entry.call))

    def _write_loop(self, loop: Repetition) -> None:
        spelling = self.spelling
        bound = spelling.without_indices().bound(loop.count)
        outer, offsets = spelling.statements, spelling.offsets
        spelling.statements, spelling.offsets = [], dict(offsets)
        self.write_all(loop.body)
        outer.append(For(spelling.name(loop.step), (bound,), loop.is_reversed, tuple(spelling.statements)))
        spelling.statements, spelling.offsets = outer, offsets

    def write(self, statement: Define | Scatter, in_place: bool) -> None:
        target = statement.target
        base, rest = base_and_rest(statement)
        entry = axis_indices(target.shape)
        if target in self.unfolding.tapes and ellipsis_place(entry) is not None:
            return  # only its first entry can show which axes `...` covers
        if base in self.unfolding.tapes and ellipsis_place(entry) is not None:
            self._assign(statement, ":=")
            return
        if isinstance(statement, Define):
            has_range = ellipsis_place(entry) is None or any(
                index.is_ellipsis for index in statement.body.free
            )
            if in_place:
                self._assign(replace(statement, body=rest), "+=")
            elif has_range or target.shape not in self.models:
                self._define(statement)
            else:
                self._zeros(target)
                if not build.is_constant(statement.body, 0):
                    self._assign(statement, "+=")
            return
        # With a loop variable in its target, `:=` would keep what the name held.
        bounded = any(isinstance(each, Boundary) or depends_on_steps(each) for each in statement.subscripts)
        if base is None and not bounded and lines_up(target, statement.subscripts):
            self._assign(statement, ":=")
            return
        if base is None:
            self._zeros(target)
        elif not in_place:
            self._assign(Define(target, entry, Load(base, entry)), ":=")
        self._assign(statement, _OPERATORS.get(statement.combine, "^="))

    def write_lengthwise(self, first: Lengthwise, parts: Sequence[Factor]) -> None:
        spelling, axis = self.spelling, first.axis
        names = Block(spelling.scalars)
        own = self.letters.get(first.target) or axis_indices(first.target.shape)
        own = tuple([written_letters(own, self.indices).get(each, each) for each in own])
        entry = [Index(i.name if i.is_ellipsis else names.name(i.name)) for i in own]
        values = tuple([Load(Tensor(spelling.name(each)), tuple(entry)) for each in first.operands])
        if first.function != "sort":
            body = Along(first.function, (entry[axis],), values, first.is_reversed).call
            spelling.statements.append(
                Assignment(spelling.name(first.target), tuple(map(Axis, entry)), ":=", body)
            )
            return
        entry[axis] = new = Index(names.name("k"))
        targets = tuple([Load(Tensor(spelling.name(each.target)), tuple(entry)) for each in parts])
        count = first.target.shape[axis]
        is_whole = count is first.operands[0].shape[axis] and not first.is_reversed
        selection = None if is_whole else "highest" if first.is_reversed else "lowest"
        kept = None if is_whole else spelling.whole_number(count)
        function = "argsort" if first.part else "sort"
        spelling.statements.append(Rearrangement(function, targets, values, new, selection, kept))

    def write_decomposition(self, factors: Sequence[Factor]) -> None:
        function, operands, spelling = factors[0].function, factors[0].operands, self.spelling
        row, targets = MATRIX_FUNCTIONS[function], {factor.part: factor.target for factor in factors}
        # With a vector for its second operand, `solve` has no axis k.
        has_k = len(operands[-1].shape) == len(operands[0].shape)
        axes = [own if has_k else own.strip("k") for own in ("ij", "ik", *row.factors.values())]
        roles = [*zip(operands, axes, strict=False), *[(each, axes[2 + n]) for n, each in targets.items()]]
        batch, letters = self._letters_by_role(roles)

        def load(tensor: Tensor | None, own: str) -> Load:
            name = spelling.name(tensor) if tensor else spelling.spare_names.name("unused")
            return Load(Tensor(name), (*batch, *[letters[each] for each in own]))

        results = [load(targets.get(part), own) for part, own in enumerate(axes[2:])]
        arguments = [load(*role) for role in roles[: len(operands)]]
        # Such functions tell the rows by their letter, so they can read a transpose as it lies.
        is_named = row.arity == 2 or row.gives_entries
        for place, operand in enumerate(operands):
            if (copy := self.transposes.get(operand)) and isinstance(copy.body, Load) and is_named:
                order = dict(zip(copy.subscripts, arguments[place].subscripts, strict=True))
                name = spelling.name(copy.body.tensor)
                arguments[place] = Load(Tensor(name), tuple([order[each] for each in copy.body.subscripts]))
        if row.gives_entries:
            body, entry = Along(function, results[0].free[-2:], arguments).call, map(Axis, results[0].free)
            spelling.statements.append(Assignment(results[0].tensor.name, tuple(entry), ":=", body))
        else:
            spelling.statements.append(Decomposition(function, tuple(results), tuple(arguments)))

    def _letters_by_role(self, roles: Sequence[tuple[Tensor, str]]) -> tuple[list[Index], dict[str, Index]]:
        """The indices of the batch and those for the axes i, j and k: the user's, if possible."""
        batch = {f"b{n}": length for n, length in enumerate(roles[0][0].shape[:-2])}
        extents, chosen = dict[str, Expression](), dict[str, str]()
        for tensor, own in reversed(roles):
            extents.update(zip([*batch, *own], tensor.shape, strict=True))
            for role, index in zip([*batch, *own], self.letters.get(tensor, ()), strict=False):
                if index.name not in (*chosen.values(), *self.spelling.scalars):
                    chosen.setdefault(role, index.name)
        for role in [each for each in (*batch, *"ijk") if each not in chosen]:
            alike = [index.name for index in self.indices if index.extent is extents.get(role)]
            taken = {*chosen.values(), *self.spelling.scalars}
            chosen[role] = unused_name(
                next((n for n in (*alike, role, *"ijk") if n not in taken), role), taken
            )
        leading = [
            ELLIPSIS if is_ellipsis_extent(each) else Index(chosen[role]) for role, each in batch.items()
        ]
        return leading, {role: Index(chosen[role]) for role in "ijk"}

    def _define(self, statement: Define) -> None:
        if build.is_constant(statement.body, 0):
            self._zeros(statement.target)
        else:
            self._assign(statement, ":=")

    def _zeros(self, target: Tensor) -> None:
        # A real tensor must not become complex, since it may be compared.
        if target.shape in self.models and target.dtype.kind in ("c", self.models[target.shape].dtype.kind):
            self.spelling.statements.append(
                ZerosLike(self.spelling.name(target), self.models[target.shape].name)
            )
        elif (
            self.unfolding.steps
            and target.dtype.kind in "fc"
            and not any(map(is_ellipsis_extent, target.shape))
        ):
            # A range may end below its start, but a length may not be negative.
            lengths = [
                each
                if isinstance(each, Size | Constant) or build.is_call(each, "max")
                else build.call("max", each, 0)
                for each in target.shape
            ]
            self.spelling.statements.append(
                Zeros(self.spelling.name(target), tuple(map(self.spelling.whole_number, lengths)))
            )
        else:
            self._assign(Define(target, axis_indices(target.shape), build.constant(0, target.dtype)), ":=")

    def _assign(self, statement: Statement, operator: Operator) -> None:
        reduction = (
            statement.combine if isinstance(statement, Scatter) and statement.combine != "set" else "sum"
        )
        addressed = Load(statement.target, statement.subscripts)
        reduced = tuple([index for index in statement.indices if index not in addressed.free])
        body = statement.body
        if operator == "+=" and build.is_call(body, "negative"):
            operator, body = "-=", body.arguments[0]
        negated = build.is_call(body, "negative")
        whole = body.children[0] if negated else body
        may_lead = isinstance(statement, Define) and operator == ":=" and not negated
        leads = isinstance(whole, Reduce) and (
            (may_lead and whole.reduction not in ("mean", "logsumexp"))
            or whole.reduction == reduction == "sum"
        )
        if isinstance(whole, Reduce) and leads and not _hides(whole.indices, statement.indices):
            reduction, reduced = whole.reduction, (*reduced, *whole.indices)
            body = build.negative(whole.body) if negated else whole.body
        scope = self.spelling.scope(
            statement, [*addressed.free, *reduced], body, addressed if operator != ":=" else None
        )
        axes = tuple(
            Axis(
                scope.subscript(subscript),
                scope.bound(length) if _must_state(operator, subscript, length) else None,
            )
            for subscript, length in zip(
                statement.subscripts, axis_lengths(statement.target, statement.subscripts), strict=True
            )
        )
        assignment = Assignment(
            self.spelling.name(statement.target),
            axes,
            operator,
            scope.value(scope.body),
            reduction,
            tuple([scope.index(index) for index in reduced]),
            clauses=scope.clauses(),
        )
        self.spelling.statements.append(assignment)


def _hides(local: Sequence[Index], outer: Sequence[Index]) -> bool:
    return any(one is two or (one.is_ellipsis and two.is_ellipsis) for one in local for two in outer)


def _must_state(operator: Operator, subscript: Expression, length: Expression) -> bool:
    """Whether an axis of a new array is longer than its subscript shows."""
    if operator != ":=" or isinstance(subscript, Group) or is_ellipsis_extent(length):
        return False
    return not (isinstance(subscript, Index) and subscript.extent is length)


def _needed(statements: Sequence[SourceStatement], outputs: Collection[str]) -> tuple[SourceStatement, ...]:
    """Drop statements that were kept only for a shape that turned out not to be written."""
    needed = set(outputs)
    kept: list[SourceStatement] = []
    for statement in reversed(statements):
        if needed.isdisjoint(target_names(statement)):
            continue
        kept.append(statement)
        needed.update([name for each in outlined(statement) for name in names_read(each)])
    return tuple(reversed(kept))
