"""Time tensorcalc against other libraries: `python -m benchmarks --help`."""
