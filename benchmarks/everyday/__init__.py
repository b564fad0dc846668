"""The formulas of the suite `everyday`, by field."""
