"""The compiler of small bodies: whole recurrences, with their products and solves, as one function."""
