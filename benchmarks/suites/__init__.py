"""One module a suite, found by its name.

A suite has a docstring, which `--help` shows, and `cases(options)`, which yields `Race`s and `Probe`s
without doing their work. It may have `add_options(group)`, to add arguments to the command line, and a
`METHOD`, to change the default rounds, budget and pause.
"""

import importlib
import pkgutil
from types import ModuleType


def discover() -> dict[str, ModuleType]:
    names = [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]
    return {name: importlib.import_module(f"{__name__}.{name}") for name in names}
