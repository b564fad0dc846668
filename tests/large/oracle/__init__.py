"""What a program should give, from whole-array NumPy in double precision, with a bound on rounding."""

from tests.large.oracle.statements import Oracle

__all__ = ["Oracle"]
