"""A generated program, together with what tests compare it with."""

import re

import numpy as np

import tensorcalc as tc
from tests.generators import generate
from tests.reference import differences, interpret
from tests.support import as_tuple, inexact_names


class Case:
    """A program, with the interpreter's result and a random cotangent and direction."""

    def __init__(self, seed, **options):
        self.text, self.inputs = generate(seed, **options)
        print(self.text, {name: np.shape(value) for name, value in self.inputs.items()}, sep="\n")
        self.names = inexact_names(self.inputs)
        has_constant = re.search(r"\bim\b", self.text) is not None
        self.is_complex = has_constant or any(map(np.iscomplexobj, self.inputs.values()))
        self.result = interpret(self.text, **self.inputs)
        random = np.random.default_rng([seed, 2])
        self.cotangent = differences.random_like(self.result, random)
        self.direction = differences.random_like({name: self.inputs[name] for name in self.names}, random)

    def gradients(self, **changed):
        return tc.contract_grad(self.text, **self.inputs | changed, cotangent=self.cotangent, wrt=self.names)

    def derived(self):
        """The gradient as a program, and its inputs."""
        program = tc.derive(self.text, wrt=self.names, complex=self.is_complex)
        values = [self.inputs[name] for name in tc.compile(self.text).inputs] + list(as_tuple(self.cotangent))
        return program, dict(zip(program.inputs, values, strict=True))

    def by_name(self, gradients):
        """What a derived program returns, read as the gradients to the inputs."""
        return {
            name: gradient if np.iscomplexobj(self.inputs[name]) else gradient.real
            for name, gradient in zip(self.names, as_tuple(gradients), strict=True)
        }
