"""Formulas that are not matrix products, each written for tensorcalc and for its peers."""
