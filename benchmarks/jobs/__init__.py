"""The parts of the suite `jobs`."""
