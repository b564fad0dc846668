"""Writes a bound routine as a program in the notation again."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from tensorcalc.binding.spelling import Speller, Spelling, indices_of
from tensorcalc.binding.steps import depends_on_steps
from tensorcalc.binding.unfolding import Entry, Repetition, Unfolding, base_and_rest, statements_in
from tensorcalc.language import build
from tensorcalc.language.along import Along
from tensorcalc.language.expressions import (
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
from tensorcalc.language.positions import STEP
from tensorcalc.language.statements import (
    Block,
    Define,
    Factor,
    Lengthwise,
    Routine,
    Scatter,
    Statement,
    axis_indices,
    axis_lengths,
    ellipsis_place,
    factors_by_call,
    is_ellipsis_extent,
    lines_up,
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
    assumed: Sequence[tuple[Expression, Expression]],
) -> Source:
    """The program of `routine`, whose inputs keep their names. The user chose the `known` names.

    It refuses inputs for which the `assumed` pairs of lengths differ.
    """
    routine = _with_own_outputs(routine)
    unfolding = Unfolding(Block.beside(routine))
    entries = unfolding.entries(routine.statements, {*routine.inputs, *routine.outputs})
    statements = list(statements_in(entries))
    input_names = [tensor.name for tensor in routine.inputs]
    block = Block([*input_names, *output_names])
    names = {name: name for name in input_names}
    names.update(
        {unfolding.first(each).name: name for each, name in zip(routine.outputs, output_names, strict=True)}
    )
    index_names = {index.name for statement in statements for index in indices_of(statement)}
    for step, outer in unfolding.steps.items():
        # Loops that follow one another may share their variable.
        taken = Block(
            [
                *input_names,
                *output_names,
                *index_names,
                *[
                    names[each.name]
                    for each in unfolding.steps
                    if each.name in names and (each in outer or step in unfolding.steps[each])
                ],
            ]
        )
        names[step.name] = taken.name(_stem(step.name.lstrip(STEP), known))
    block.reserve(Block(names.values()))
    # Tensors that share a name go by that of the first, unless an output is among them.
    targets = [*[statement.target for statement in statements], *unfolding.earlier]
    for target in targets if unfolding.steps else reversed(targets[: len(statements)]):
        if (first := unfolding.first(target).name) not in names:
            names[first] = block.name(_stem(first, known) if unfolding.steps else first)
        names[target.name] = names[first]
    writer = _Unbinder(
        Spelling(
            names,
            scalars={
                names[tensor.name]
                for tensor in (*routine.inputs, *targets, *unfolding.steps)
                if not tensor.shape
            },
            inputs=set(input_names),
            spare_names=Block([*names.values(), *index_names]),
        ),
        {tensor.shape: tensor for tensor in reversed(routine.inputs) if tensor.dtype.kind in "fc"},
        unfolding,
        {load.tensor: load.free for each in statements for load in each.loads if _has_plain_letters(load)},
    )
    writer.write_all(entries)
    written = _needed(writer.spelling.statements, output_names)
    if gaps := [build.call("abs", build.subtract(*pair)) for pair in dict.fromkeys(assumed)]:
        # No length may be negative.
        length = Speller(writer.spelling, {}, (), build.ZERO).whole_number(build.negative(build.add(*gaps)))
        written = (Zeros(writer.spelling.spare_names.name("loops_keep_their_shapes"), (length,)), *written)
    return Source(written, tuple(input_names), tuple(output_names), "real" if real else "any")


def _has_plain_letters(load: Load) -> bool:
    is_whole = load.free == load.subscripts and len(load.free) == len(load.tensor.shape)
    return is_whole and all([index.name.isalpha() for index in load.free])


def _stem(name: str, known: Collection[str]) -> str:
    """The name without the numbers that told its many versions apart: `h_at` for `h3_2_at`."""
    name, is_tape, _ = name.partition("_at") if name not in known else (name, "", "")
    while (
        name not in known
        and name.lstrip("d") not in known
        and (shorter := re.sub(r"(?<=.)_?\d+$", "", name)) != name
    ):
        name = shorter
    return name + is_tape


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
    #: The indices with which a tensor is last read, where those are plain.
    letters: dict[Tensor, tuple[Index, ...]]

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
        bound = Speller(spelling, {}, (), loop.count).bound(loop.count)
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
        kept = None if is_whole else Speller(spelling, {}, (), build.ZERO).whole_number(count)
        function = "argsort" if first.part else "sort"
        spelling.statements.append(Rearrangement(function, targets, values, new, selection, kept))

    def write_decomposition(self, factors: Sequence[Factor]) -> None:
        function, operands = factors[0].function, factors[0].operands
        spelling, lengths = self.spelling, operands[0].shape[:-2]
        batch = ["..." if is_ellipsis_extent(each) else f"b{n}" for n, each in enumerate(lengths)]
        names = {factor.part: spelling.name(factor.target) for factor in factors}

        def load(name: str, indices: str) -> Load:
            return Load(
                Tensor(name), tuple([Index(unused_name(n, spelling.scalars)) for n in (*batch, *indices)])
            )

        targets = [
            load(names.get(part) or spelling.spare_names.name("unused"), indices)
            for part, indices in enumerate(MATRIX_FUNCTIONS[function].factors.values())
        ]
        arguments = [
            load(spelling.name(each), own) for each, own in zip(operands, ("ij", "ik"), strict=False)
        ]
        if MATRIX_FUNCTIONS[function].gives_entries:
            body, axes = Along(function, arguments[0].free[-2:], arguments).call, map(Axis, targets[0].free)
            spelling.statements.append(Assignment(targets[0].tensor.name, tuple(axes), ":=", body))
        else:
            spelling.statements.append(Decomposition(function, tuple(targets), tuple(arguments)))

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
            speller = Speller(self.spelling, {}, (), build.ZERO)
            lengths = [
                each
                if isinstance(each, Size | Constant) or build.is_call(each, "max")
                else build.call("max", each, 0)
                for each in target.shape
            ]
            self.spelling.statements.append(
                Zeros(self.spelling.name(target), tuple(map(speller.whole_number, lengths)))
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
