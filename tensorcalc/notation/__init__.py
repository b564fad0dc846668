"""From text to a `Source`, and back."""

from tensorcalc.notation.einsum import einsum_source, network_source
from tensorcalc.notation.formatting import format_expression, format_source, format_statement
from tensorcalc.notation.parsing import parse, parse_expression, parse_julia

__all__ = [
    "einsum_source",
    "format_expression",
    "format_source",
    "format_statement",
    "network_source",
    "parse",
    "parse_expression",
    "parse_julia",
]
