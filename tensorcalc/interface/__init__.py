"""The public functions, and what a call of one goes through."""
