"""Imports point one way, and importing the package loads no array framework."""

import ast
import os
import subprocess
import sys
from collections import Counter
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "tensorcalc"

# Each layer may use those before it. The public modules at the top of the package come after them all.
LAYERS = [
    "errors",
    "limits",
    "forks",
    "caches",
    "progress",
    "language",
    "notation",
    "binding",
    "calculus",
    "planning",
    "targets",
    "pipeline",
    "frameworks",
    "views",
    "interface",
]
LOADED_ON_DEMAND = ["torch", "jax", "autograd", "dask", "llvmlite"]


def rank(module):
    layer = module.partition(".")[2].partition(".")[0]
    return LAYERS.index(layer) if layer in LAYERS else len(LAYERS)


def imports(source, package):
    """Every dotted name that the source imports, inside functions and for type checking too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{origin}.{alias.name}" for alias in node.names)


def upward_imports(module, source):
    return [
        name
        for name in imports(source, package=module.rpartition(".")[0])
        if name.partition(".")[0] == "tensorcalc" and rank(name) > rank(module)
    ]


def test_imports_point_one_way():
    offences = []
    for path in sorted(PACKAGE.rglob("*.py")):
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts)
        offences += [f"{module} imports {name}" for name in upward_imports(module, path.read_bytes())]
    assert offences == []


@pytest.mark.parametrize(
    "source",
    [
        "import tensorcalc",
        "import tensorcalc.targets.arrays.arrays",
        "from tensorcalc import contract",
        "from tensorcalc.interface.functions import contract",
        "from .. import planning",
        "def late():\n    from ..pipeline import run",
    ],
)
def test_the_check_sees_every_form_of_import(source):
    assert upward_imports("tensorcalc.calculus.reverse", source)


def test_a_class_name_means_one_thing():
    trees = [ast.parse(path.read_bytes()) for path in PACKAGE.rglob("*.py")]
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_every_subpackage_has_a_place_in_the_order():
    assert {path.parent.name for path in PACKAGE.glob("*/*.py")} <= set(LAYERS)


def test_importing_the_package_loads_no_framework(tmp_path):
    # Empty stand-ins expose an optional import even where the real library is not installed.
    for name in LOADED_ON_DEMAND:
        (tmp_path / f"{name}.py").touch()
    finished = subprocess.run(
        [sys.executable, "-c", "import sys, tensorcalc; print(*sys.modules)"],
        env={**os.environ, "PYTHONPATH": os.pathsep.join([str(tmp_path), str(ROOT)])},
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stderr
    assert set(finished.stdout.split()).isdisjoint(LOADED_ON_DEMAND)
