"""Chooses the names of a derived program's tensors and indices, after the user's."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from tensorcalc.binding.unfolding import Unfolding
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import Expression, Index, Load, Reduce, Tensor
from tensorcalc.language.positions import STEP
from tensorcalc.language.rewriting import rewrite, substitute
from tensorcalc.language.scans import with_bodies
from tensorcalc.language.statements import (
    Define,
    Routine,
    Scatter,
    Statement,
    all_statements,
    indices_of,
    with_tensors,
)


def with_names_of_copies(routine: Routine, known: Collection[str]) -> Routine:
    """In `P[i,j] := p[i,j]` the copy will go, so `p` takes its name if the user chose that."""
    made = {each.target for each in routine.statements if each.target.name not in known}
    swaps: dict[Tensor, Tensor] = {}
    for each in routine.statements:
        if not (isinstance(each, Define) and each.target.name in known and isinstance(each.body, Load)):
            continue
        source, copy = each.body.tensor, each.target
        if source in made and each.body.subscripts == each.indices and source.shape == copy.shape:
            made.remove(source)
            swaps |= {source: copy, copy: source}
    statements = tuple([with_tensors(each, swaps) for each in routine.statements])
    return Routine(routine.inputs, statements, tuple([swaps.get(each, each) for each in routine.outputs]))


def written_letters(indices: Sequence[Index], written: Sequence[Index]) -> dict[Index, Index]:
    """For each index that the user did not write, one of its length that is to spare; or nothing."""
    made_up = [
        each for each in indices if {each, Index(each.name.rstrip("'"), each.extent)}.isdisjoint(written)
    ]
    taken, new = {each.name for each in indices if each not in made_up}, {}
    for index in made_up:
        spare = [each for each in written if each.extent is index.extent and each.name not in taken]
        if not spare:
            return {}
        new[index] = spare[0]
        taken.add(spare[0].name)
    return new


def with_written_letters(routine: Routine, written: Sequence[Index]) -> Routine:
    def lettered(statement: Statement) -> Statement:
        if not isinstance(statement, Define | Scatter):
            return statement
        new = written_letters(indices_of(statement), written)
        return _renamed(statement, new) if new else statement

    routine = with_bodies(routine, lambda body: with_written_letters(body, written))
    return routine.with_statements(map(lettered, routine.statements))


def _renamed(statement: Define | Scatter, new: Mapping[Index, Index]) -> Statement:
    def rule(node: Expression) -> Expression | None:
        if not isinstance(node, Reduce):
            return None
        local = {index: new.get(index, index) for index in node.indices}
        return Reduce(node.reduction, tuple(local.values()), substitute(node.body, local))

    changed = statement.map(lambda formula: substitute(rewrite(formula, rule), new))
    return replace(changed, indices=tuple([new.get(index, index) for index in statement.indices]))


def written_indices(routine: Routine, letters: Collection[str]) -> list[Index]:
    """Those of a bound routine that have one of the `letters` of its text."""
    found = {index: None for each in all_statements(routine.statements) for index in indices_of(each)}
    return [index for index in found if index.name in letters]


def tensor_names(
    fixed: Mapping[str, str],
    statements: Sequence[Statement],
    unfolding: Unfolding,
    index_names: Collection[str],
    known: Collection[str],
) -> dict[str, str]:
    """The written name for that of each tensor and step. Those of the inputs and outputs are `fixed`."""
    names, steps = dict(fixed), unfolding.steps
    for step, outer in steps.items():
        # Loops that follow one another may share their variable.
        nested = [
            names[each.name]
            for each in steps
            if each.name in names and (each in outer or step in steps[each])
        ]
        names[step.name] = Block([*fixed.values(), *index_names, *nested]).name(
            _stem(step.name.lstrip(STEP), known)
        )
    # Tensors that share a name go by that of the first, unless an output is among them.
    firsts = {
        each.name: unfolding.first(each).name
        for each in (*[s.target for s in statements], *unfolding.earlier)
    }
    block, numbering, numbered = Block(names.values()), Block(known), dict[str, str]()
    for name in sorted(dict.fromkeys(firsts.values()), key=lambda name: name not in known):
        if name in names:
            continue
        wish, core = _stem(name, known), name.lstrip("d")
        if not steps and {name, core}.isdisjoint(known) and re.fullmatch(r"t[\d_]*", core):
            # Nameless values are numbered afresh, each along with its cotangent.
            numbered[core] = numbered.get(core) or numbering.name("t")
            wish = name.removesuffix(core) + numbered[core]
        names[name] = block.name(wish)
    return {**names, **{name: names[first] for name, first in firsts.items()}}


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
