"""Tensor formulas in index notation: their values, their gradients, and the gradients as formulas."""
