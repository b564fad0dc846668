"""Writes a bound routine as a program in the notation again."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from tensorcalc.binding.spelling import Spelling, indices_of
from tensorcalc.language import build
from tensorcalc.language.expressions import Boundary, Expression, Group, Index, Load, Reduce, Size, Tensor
from tensorcalc.language.matrix_functions import MATRIX_FUNCTIONS
from tensorcalc.language.statements import (
    Block,
    Define,
    Factor,
    Loop,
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
    Operator,
    Source,
    SourceStatement,
    ZerosLike,
    outlined,
    target_names,
)
from tensorcalc.language.traversal import loads, walk

_OPERATORS: dict[str, Operator] = {"sum": "+=", "set": "=", "prod": "*="}


def unbind(routine: Routine, output_names: Sequence[str], real: bool) -> Source:
    """The program of `routine`, whose inputs keep their names."""
    routine = _with_own_outputs(routine)
    in_place = _in_place_updates(routine)
    input_names = [tensor.name for tensor in routine.inputs]
    block = Block([*input_names, *output_names])
    names = {name: name for name in input_names}
    names.update({tensor.name: name for tensor, name in zip(routine.outputs, output_names, strict=True)})
    # A chain of updates goes by the name of its last version, and other tensors keep theirs if they can.
    first = dict(in_place)
    for statement in routine.statements:
        if statement.target in first:
            first[statement.target] = first.get(first[statement.target], first[statement.target])
    for statement in reversed(routine.statements):
        target = statement.target
        if target.name not in names:
            names[target.name] = block.name(first.get(target, target).name)
        if target in in_place:
            names[in_place[target].name] = names[target.name]
    index_names = {index.name for statement in routine.statements for index in indices_of(statement)}
    writer = _Unbinder(
        Spelling(
            names,
            scalars={names[tensor.name] for tensor in routine.tensors if not tensor.shape},
            inputs=set(input_names),
            spare_names=Block([*names.values(), *index_names]),
        ),
        {tensor.shape: tensor for tensor in reversed(routine.inputs) if tensor.dtype.kind in "fc"},
    )
    calls = factors_by_call(routine.statements)
    for statement in routine.statements:
        assert not isinstance(statement, Loop), "the notation has no loops"
        if not isinstance(statement, Factor):
            writer.write(statement, statement.target in in_place)
        elif statement.call in calls:
            writer.write_decomposition(calls.pop(statement.call))
    statements = _needed(writer.spelling.statements, output_names)
    return Source(statements, tuple(input_names), tuple(output_names), "real" if real else "any")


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


def _in_place_updates(routine: Routine) -> dict[Tensor, Tensor]:
    """For each statement that can be written as an update of a tensor that dies there: that tensor."""
    last_reader = {tensor: each for each in routine.statements for tensor in each.reads}
    kept = {*routine.inputs, *routine.outputs}
    updates = {}
    for statement in routine.statements:
        base, rest = _base_and_rest(statement)
        dies = base and base not in kept and last_reader[base] is statement
        if base and dies and all(load.tensor is not base for load in loads(rest, *statement.subscripts)):
            updates[statement.target] = base
    return updates


def _base_and_rest(statement: Statement) -> tuple[Tensor | None, Expression]:
    body = statement.body
    if isinstance(statement, Scatter):
        return statement.base, body
    if build.is_call(body, "add") and isinstance(first := body.arguments[0], Load):
        accumulates = first.tensor.name.rstrip("0123456789") == statement.target.name.rstrip("0123456789")
        if (
            accumulates
            and first.subscripts == statement.indices
            and first.tensor.shape == statement.target.shape
        ):
            return first.tensor, build.add(*body.arguments[1:])
    return None, body


@dataclass(slots=True)
class _Unbinder:
    spelling: Spelling
    #: For each shape, an input that has it.
    models: dict[tuple[Expression, ...], Tensor] = field(default_factory=dict)

    def write(self, statement: Define | Scatter, in_place: bool) -> None:
        target = statement.target
        base, rest = _base_and_rest(statement)
        entry = axis_indices(target.shape)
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
        bounded = any(isinstance(each, Boundary) for each in statement.subscripts)
        if base is None and not bounded and lines_up(target, statement.subscripts):
            self._assign(statement, ":=")
            return
        if base is None:
            self._zeros(target)
        elif not in_place:
            self._assign(Define(target, entry, Load(base, entry)), ":=")
        self._assign(statement, _OPERATORS.get(statement.combine, "^="))

    def write_decomposition(self, factors: Sequence[Factor]) -> None:
        function, operands = factors[0].call
        spelling, lengths = self.spelling, operands[0].shape[:-2]
        batch = [Index("..." if is_ellipsis_extent(each) else f"b{n}") for n, each in enumerate(lengths)]
        names = {factor.part: spelling.name(factor.target) for factor in factors}

        def load(name: str, indices: str) -> Load:
            return Load(Tensor(name), (*batch, *map(Index, indices)))

        targets = [
            load(names.get(part) or spelling.spare_names.name("unused"), indices)
            for part, indices in enumerate(MATRIX_FUNCTIONS[function].factors.values())
        ]
        arguments = [
            load(spelling.name(each), own) for each, own in zip(operands, ("ij", "ik"), strict=False)
        ]
        spelling.statements.append(Decomposition(function, tuple(targets), tuple(arguments)))

    def _define(self, statement: Define) -> None:
        if build.is_constant(statement.body, 0):
            self._zeros(statement.target)
        else:
            self._assign(statement, ":=")

    def _zeros(self, target: Tensor) -> None:
        if target.shape in self.models and target.dtype.kind in "fc":
            self.spelling.statements.append(
                ZerosLike(self.spelling.name(target), self.models[target.shape].name)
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
        leads = isinstance(whole, Reduce) and (may_lead or whole.reduction == reduction == "sum")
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
        statement = outlined(statement)[0]
        if isinstance(statement, ZerosLike):
            needed.add(statement.model)
            continue
        lengths = [axis.length for axis in statement.axes if axis.length]
        nodes = walk(
            statement.body, *statement.subscripts, *lengths, *[each.stop for each in statement.clauses]
        )
        needed.update(node.tensor.name for node in nodes if isinstance(node, Load | Size))
    return tuple(reversed(kept))
