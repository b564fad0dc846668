"""Derivatives: a routine in, a routine out."""
