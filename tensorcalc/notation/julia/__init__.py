"""From the macros of Tullio, TensorOperations and Einsum to text in our notation."""
