"""The intermediate representation: expressions, statements, and the table of functions."""
