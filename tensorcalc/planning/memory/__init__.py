"""Fits a routine into a limit on memory, by slicing indices and by computing values again."""
