"""Derivatives and simplification: a routine in, a routine out."""
