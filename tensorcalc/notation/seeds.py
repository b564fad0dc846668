"""The first entries of a table, as in `F[0] := 1; F[1] := 1` before a loop that writes `F[t]`.

Elsewhere a `:=` starts its target afresh, and the second of those would silently undo the first.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tensorcalc.language.syntax import Assignment, For, SourceStatement, names_read, outlined


def with_seeds_kept(statements: Sequence[SourceStatement]) -> tuple[SourceStatement, ...]:
    """The statements of one body, in which a `:=` to a fixed position of a table keeps the other entries.

    Once a loop has filled the table and something has read it, such a statement begins the next table.
    """
    tables = {each.target for each in outlined(*statements) if isinstance(each, Assignment) and each.keeps}
    begun, filled, result = set[str](), set[str](), []
    for statement in statements if tables else ():
        if isinstance(statement, Assignment) and statement.operator == ":=" and statement.target in begun:
            is_part = any([not each.free for each in statement.subscripts])
            statement = replace(statement, keeps=True) if is_part else statement
        own = outlined(statement)
        targets = tables.intersection([each.target for each in own])
        begun -= filled.intersection([name for each in own for name in names_read(each)])
        begun |= targets
        filled = filled | targets if isinstance(statement, For) else filled - targets
        result.append(statement)
    return tuple(result or statements)
