"""`numpy.einsum`, with its arguments, its broadcasting and its dtype rules."""
