"""JAX's arrays, eager or traced."""
