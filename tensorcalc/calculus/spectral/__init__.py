"""Derivatives of sums over the values and vectors of `eigh` and `svd`, which hold at any gap."""
