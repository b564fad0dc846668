"""Ways to look at a program: its plan, its graph, and its mathematics."""
