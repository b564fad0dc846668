"""The intermediate representation, its tables of functions, its simplification and its verifier."""
