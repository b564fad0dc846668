"""Algorithms with loops, each written in the notation and for its peers."""
