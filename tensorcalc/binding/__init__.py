"""From a written program to a typed one, given the inputs' shapes or without them, and back."""
