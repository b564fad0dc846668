"""One call from Python: its arguments, checked, and its results, handed back."""
