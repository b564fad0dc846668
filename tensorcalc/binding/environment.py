"""What each name stands for while a program is being bound."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tensorcalc.binding.ranges import Range
from tensorcalc.binding.steps import Level, depends_on_steps
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import DType, Expression, Load, Number, Reduce, Tensor
from tensorcalc.language.rewriting import rewrite
from tensorcalc.language.traversal import walk

#: In an `InputType`, a length that is the next of the call's sizes.
ANY = -1


def plain_name(name: str) -> str:
    """The name for a tensor of a variable, which may be one that no text can spell, like `#stopped t`."""
    return name.lstrip("#").partition(" ")[0]


class Storage(NamedTuple):
    """How a sparse input is stored."""

    #: Their number. If it is `ANY`, it is among the sizes that follow those of all the inputs.
    entries: int
    #: Of the positions.
    dtype: DType
    #: The axis by which the entries are sorted, if they are known to be.
    major: int | None
    #: Whether a result may be sparse in the same way.
    keeps_results: bool
    #: Whether it is a dense constant with many zeros.
    is_optional: bool


class InputType(NamedTuple):
    """All that binding needs to know about an input."""

    shape: tuple[int, ...]
    dtype: DType
    weak: bool = False
    value: Number | None = None  # of a scalar that may set a range or a position
    is_size: bool = False  # that value is the next of the sizes
    storage: Storage | None = None
    is_constant: bool = False


@dataclass(frozen=True, slots=True)
class Variable:
    tensor: Tensor
    weak: bool = False
    callers: bool = False  # the caller's array, or an update of it
    #: For a loop variable, its value.
    formula: Expression | None = None
    #: Whether it holds one constant, apart from zeros. Then no value depends on its type.
    is_uniform: bool = False


@dataclass(slots=True)
class Environment:
    block: Block
    #: Without shapes and dtypes, checks that need them are left to the time when the result is bound.
    symbolic: bool
    #: Whether the program says `given real`, as derived programs do.
    real: bool = False
    #: Whether it is a gradient as `derive` writes them, in which small integers never wrap.
    is_gradient: bool = False
    variables: dict[str, Variable] = field(default_factory=dict)
    #: Scalars that are known before the run, in terms of constants, sizes and scalar inputs.
    known: dict[Tensor, Expression] = field(default_factory=dict)
    #: Pairs of unknown lengths that must agree.
    equal: list[tuple[Expression, Expression]] = field(default_factory=list)
    #: Pairs of unknown lengths that are taken to agree, since a loop would otherwise change a shape.
    assumed: list[tuple[Expression, Expression]] = field(default_factory=list)
    #: The latest version of each of the caller's arrays that the program updates.
    updates: dict[str, Tensor] = field(default_factory=dict)
    #: The recurrences round the statement that is being bound, outermost first.
    levels: tuple[Level, ...] = ()
    #: For each name that a loop left unassigned, why.
    missing: dict[str, str] = field(default_factory=dict)
    #: For a table that a loop is yet to make, the length that it will need under each subscript.
    room: dict[str, Mapping[int, Expression]] = field(default_factory=dict)
    #: The names that each written statement assigns, and the ranges of its indices.
    ranges: dict[int, tuple[Sequence[str], Mapping[str, Range]]] = field(default_factory=dict)
    #: How many statements have been bound for single steps of loops. Trials share the list.
    unrolled: list[int] = field(default_factory=lambda: [0])

    def branch(self) -> Environment:
        """A copy with an empty block, in which names can change their meanings without effect on this one."""
        return replace(
            self,
            block=self.block.apart(),
            variables=dict(self.variables),
            known=dict(self.known),
            updates=dict(self.updates),
            missing=dict(self.missing),
            equal=[],
            assumed=[],
        )

    def moves(self, expression: Expression) -> bool:
        """Whether a number that is known before the run differs from step to step, and can be bounded."""
        return bool(self.levels) and not self.symbolic and depends_on_steps(expression)

    def before_the_run(self, expression: Expression) -> Expression | None:
        """`expression` with known scalars filled in; None if it depends on the contents of arrays."""
        for node in walk(expression):
            if isinstance(node, Reduce) or (isinstance(node, Load) and node.tensor not in self.known):
                return None
        return self.with_known_scalars(expression)

    def with_known_scalars(self, expression: Expression) -> Expression:
        return rewrite(
            expression, lambda node: self.known.get(node.tensor) if isinstance(node, Load) else None
        )

    def remember(self, scalar: Tensor, formula: Expression) -> None:
        """Record the value of `scalar`, if it is known before the run."""
        if known := self.before_the_run(formula):
            self.known[scalar] = known
