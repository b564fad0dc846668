"""Turns the reads of sparse inputs into gathers and scatters over their stored entries."""
