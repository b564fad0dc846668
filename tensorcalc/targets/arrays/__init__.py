"""Runs a plan on NumPy, or on any library that follows the array API standard."""
