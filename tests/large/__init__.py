"""Generated programs at sizes that reach every route, checked against a vectorised oracle.

A seed gives a program as a tree (`formulas`, `generator`). The package gets only its text, and the `oracle`
only the tree, so the two share nothing, not even the parser. `trials` makes the calls and compares.
"""
