"""The limits on a program and its arrays, all far above real use. docs/interface.md lists them."""

MOST_CHARACTERS = 10_000_000
MOST_STATEMENTS = 100_000
#: In a network, or an einsum string.
MOST_TENSORS = 100_000
DEEPEST = 100
#: Of loops inside loops, and of definitions that use definitions.
DEEPEST_LOOP = 8
DEEPEST_DEFINITION = 32
#: The operations that one use of an entrywise definition stands for, and that all uses in a program do.
LARGEST_FORMULA = 10_000
MOST_EXPANDED = 1_000_000
#: Steps whose shapes differ are planned one by one, up to this many statements.
MOST_UNROLLED = 20_000
#: NumPy's own limits on an array.
MOST_AXES = 64
MOST_BYTES = 2**63 - 1
#: No part of a position or a range reaches this, so that their sums and differences fit in 64 bits.
FARTHEST = 2**62
