"""The loop compiler: a loop step in, machine code out. Nothing here allocates an array."""
