"""Draw the pictures of the tutorial and the gallery, with Graphviz: `python docs/pictures.py [NAME ...]`."""

import contextlib
import doctest
import re
import runpy
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import tensorcalc as tc

DOCS = Path(__file__).resolve().parent
IMAGES, EXAMPLES = DOCS / "images", DOCS.parent / "examples"


def tutorial() -> None:
    """The page's own code saves its plots, in the current folder."""
    text = (DOCS / "tutorial.md").read_text(encoding="utf-8")
    names: dict[str, Any] = {}
    with contextlib.chdir(IMAGES):
        for code in re.findall(r"^```python\n(.*?)^```$", text, re.MULTILINE | re.DOTALL):
            steps = [each.source for each in doctest.DocTestParser().get_examples(code) if not each.exc_msg]
            exec("".join(steps) or code, names)
    names["picture"].save(IMAGES / "tutorial-gradient.svg")


def plotted(example: str) -> None:
    output = IMAGES / f"{example}.png"
    subprocess.run([sys.executable, EXAMPLES / f"{example}.py", "--output", output], check=True)


def graphed(example: str, program: str, **options: Any) -> None:
    """A picture of one program of an example that plots nothing."""
    source = attrgetter(program)(SimpleNamespace(**runpy.run_path(str(EXAMPLES / f"{example}.py"))))
    tc.graph(source, **options).save(IMAGES / f"{example}.svg")


PICTURES: dict[str, Callable[[], None]] = {
    "tutorial": tutorial,
    **{
        name: partial(plotted, name)
        for name in ("waves", "hidden_markov", "gaussian_process", "hotrg", "ipeps")
    },
    "dmrg": partial(graphed, "dmrg", "APPLY", view="network"),
    "torch_layer": partial(graphed, "torch_layer", "RadialBasis.formula"),
    "diagonal_embedding": partial(graphed, "diagonal_embedding", "embedding"),
    "integer_exponents": partial(graphed, "integer_exponents", "polynomial"),
    "loss_after_step": partial(graphed, "loss_after_step", "program"),
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(PICTURES):
        sys.exit(f"There is no picture {unknown.pop()}. The names are {', '.join(PICTURES)}.")
    for name in sys.argv[1:] or PICTURES:
        PICTURES[name]()
