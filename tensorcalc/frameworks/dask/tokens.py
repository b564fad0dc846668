"""Names for work: the same for equal work in any process, so that Dask does it once."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

from tensorcalc.language.expressions import Expression, Tensor
from tensorcalc.language.traversal import walk


def token(*parts: object) -> str:
    """A hash of statements, plans and plain values.

    Dask's `tokenize` would hash their pickles, which differ with how the objects came to be shared.
    """
    nodes: dict[object, str] = {}

    def text(value: Any) -> str:
        if isinstance(value, Expression | Tensor):
            # Written out as a tree, an expression that shares its parts could be exponentially long.
            if value not in nodes:
                for node in walk(value) if isinstance(value, Expression) else [value]:
                    nodes[node] = nodes.get(node) or _digest(text(node.__reduce__()))
            return nodes[value]
        if isinstance(value, tuple | list):
            return f"({','.join(map(text, value))})"
        if isinstance(value, Mapping):
            return text(list(value.items()))
        if is_dataclass(value):
            # `settled` notes the passes that a routine has been through, in an order that varies.
            parts = [getattr(value, field.name) for field in fields(value) if field.name != "settled"]
            return text([type(value).__name__, *parts])
        return repr(value)

    return _digest(text(parts))


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()
