"""Which statements make which tensors from which others."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from tensorcalc.language.expressions import Load
from tensorcalc.language.syntax import (
    REDUCED_VALUE,
    Assignment,
    Break,
    Decomposition,
    For,
    Source,
    SourceStatement,
    names_read,
    outlined,
    target_names,
)
from tensorcalc.language.traversal import walk


@dataclass(frozen=True, eq=False)
class Generation:
    """A tensor between two assignments of its name."""

    name: str
    statement: SourceStatement | None = None  # None for an input
    reads: tuple[Generation, ...] = ()
    backward: bool = False


def versions_of(source: Source, derived: Source | None = None) -> tuple[list[Generation], set[Generation]]:
    """Every version in order, and the results. `derived` adds the backward part."""
    current = {name: Generation(name) for name in source.inputs}
    versions = list(current.values())
    inputs = dict(current)
    versions += _all_assigned(source.statements, current, backward=False)
    results = {current[name] for name in source.outputs}
    if derived is None:
        return versions, results
    counts = Counter(version.name for version in versions)
    forward = {version.name: version for version in versions if counts[version.name] == 1}
    current = {name: inputs.get(name) or Generation(name, backward=True) for name in derived.inputs}
    versions += [version for version in current.values() if version.backward]
    for statement in derived.statements:
        if isinstance(statement, For):
            versions += _all_assigned([statement], current, backward=True)
            continue
        for version in _assigned(statement, current, backward=True):
            twin = forward.get(version.name)
            # A derived program computes again the forward values that it needs, under their own names.
            if twin and _origins(twin) == _origins(version):
                version = twin
            else:
                versions.append(version)
            current[version.name] = version
    results |= {current[name] for name in derived.outputs}
    needed = ancestors(results)
    return [version for version in versions if version in needed or not version.backward], results


def _all_assigned(
    statements: Sequence[SourceStatement], current: dict[str, Generation], backward: bool
) -> list[Generation]:
    """A loop's body is there once. After it, the loop itself makes the last values from those of one step."""
    versions = []
    for statement in statements:
        if isinstance(statement, For):
            before = dict(current)
            versions += (body := _all_assigned(statement.body, current, backward))
            read = {each.name for version in body for each in version.reads if before.get(each.name) is each}
            ends = [current[name] for name in dict.fromkeys(target_names(statement))]
            shared = tuple([each for each in ends if each.name in read]) + tuple(
                [each for each in body if each.name == "break"]
            )
            made = [
                Generation(end.name, statement, tuple(dict.fromkeys([*shared, end])), backward)
                for end in ends
            ]
        else:
            made = _assigned(statement, current, backward)
        current.update({version.name: version for version in made if not isinstance(statement, Break)})
        versions += made
    return versions


def _assigned(statement: SourceStatement, current: dict[str, Generation], backward: bool) -> list[Generation]:
    if isinstance(statement, Decomposition):
        names = [load.tensor.name for load in statement.arguments]
    elif not isinstance(statement, Assignment):
        names = [name for each in outlined(statement) for name in names_read(each)]
    else:
        ends = [end for each in statement.clauses if each.needs for end in (each.start, each.stop)]
        nodes = walk(statement.body, *statement.subscripts, *ends, *filter(None, [statement.finaliser]))
        names = [node.tensor.name for node in nodes if isinstance(node, Load) and node is not REDUCED_VALUE]
        names += [statement.target] if statement.operator != ":=" or statement.keeps else []
    reads = tuple({current[name]: None for name in names if name in current})
    return [Generation(name, statement, reads, backward) for name in target_names(statement) or ["break"]]


def ancestors(versions: Iterable[Generation]) -> set[Generation]:
    """The versions, and all that they are made from."""
    found = set(versions)
    pending = list(found)
    while pending:
        new = set(pending.pop().reads) - found
        found |= new
        pending += new
    return found


def _origins(version: Generation) -> set[Generation]:
    return {each for each in ancestors([version]) if each.statement is None}


def on_paths_between(versions: Sequence[Generation], names: Collection[str]) -> list[Generation]:
    """The versions with these names, and those on a path from one of them to another."""
    ends = [version for version in versions if version.name in names]
    upstream, downstream = ancestors(ends), set(ends)
    for version in versions:
        if not downstream.isdisjoint(version.reads):
            downstream.add(version)
    return [version for version in versions if version in upstream and version in downstream]
