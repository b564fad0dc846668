"""Slow, obvious definitions of values and derivatives, which the library is compared with."""

from tests.reference.interpreter import interpret
from tests.reference.ranges import Refusal

__all__ = ["Refusal", "interpret"]
