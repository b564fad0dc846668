"""The evals of GradBench, which include those of ADBench, written from their mathematics."""
