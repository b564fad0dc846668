"""Long searches for faults, run by hand: `make fuzz-parser` and `make fuzz-programs`."""
