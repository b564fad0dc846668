"""From a seed to a program, and from a program to inputs of any size."""

import random
import re
from dataclasses import dataclass

from tests.large.generator.families import FAMILIES
from tests.large.generator.lengths import Demands
from tests.large.generator.openings import ProgramWriter

__all__ = ["FAMILIES", "Program", "family_of", "generate"]

_ROTA = [name for name, family in FAMILIES.items() for _ in range(family.share)]


@dataclass(frozen=True)
class Program:
    text: str
    statements: tuple
    #: By name.
    inputs: dict
    outputs: tuple
    #: The inputs that `contract` writes to.
    updated: frozenset
    demands: Demands


def family_of(seed):
    """Families take turns, so that a short run of seeds meets them all."""
    return _ROTA[seed % len(_ROTA)]


def generate(seed):
    family = FAMILIES[family_of(seed)]
    writer = ProgramWriter(random.Random(seed), family.palettes)
    outputs = writer.program(family)
    lines = [*map(str, writer.statements), *[f"return {', '.join(outputs)}"] * (len(outputs) > 1)]
    words = set(re.findall(r"\w+", "\n".join(lines)))
    inputs = {name: each for name, each in writer.inputs.items() if name in words}
    if writer.updated:
        lines.insert(0, f"given {', '.join(inputs)}")
    return Program(
        "\n".join(lines),
        tuple(writer.statements),
        inputs,
        outputs,
        frozenset(writer.updated),
        Demands.of(writer.statements, inputs.values(), writer.variables),
    )
