"""Pictures in Graphviz's DOT language."""

from __future__ import annotations

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tensorcalc.errors import InputError

FORWARD_COLOURS = {"color": "#2b6cb0", "fillcolor": "#dbeafe"}
BACKWARD_COLOURS = {"color": "#c2410c", "fillcolor": "#ffedd5"}


def attributes(**values: str) -> str:
    """An attribute list. Every value is quoted text, so no name can be taken for DOT's own words."""
    return f"[{', '.join(f'{name}={_quoted(value)}' for name, value in values.items())}]"


def _quoted(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;").replace("\n", "\\n")
    return f'"{escaped}"'


@dataclass(frozen=True, repr=False)
class Picture:
    """What `graph` returns. `str()` is DOT, which needs nothing installed."""

    _dot: str

    def __str__(self) -> str:
        return self._dot

    __repr__ = __str__

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .dot file, or with Graphviz a .svg or .png file."""
        path = Path(path)
        suffix = path.suffix.lower()
        if suffix not in (".dot", ".svg", ".png"):
            raise InputError(f"a graph is saved as .dot, .svg or .png, which {path.name} is not")
        path.write_bytes(self._dot.encode() if suffix == ".dot" else self._rendered(suffix[1:]))

    def _repr_svg_(self) -> str | None:
        return self._rendered("svg").decode() if shutil.which("dot") else None

    def _rendered(self, format: str) -> bytes:
        program = shutil.which("dot")
        if program is None:
            advice = "Install it (apt or brew install graphviz), or save a .dot file, which needs nothing."
            raise InputError(
                f"drawing a .{format} file needs Graphviz, whose `dot` is not on the PATH", advice=advice
            )
        drawn = subprocess.run(
            [program, f"-T{format}"], input=self._dot.encode(), capture_output=True, check=False
        )
        if drawn.returncode:
            raise InputError(
                f"Graphviz could not draw the graph: {drawn.stderr.decode(errors='replace').strip()}"
            )
        return drawn.stdout
