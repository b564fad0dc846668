"""What runs a plan: the processor itself, or the operations of an array library."""
