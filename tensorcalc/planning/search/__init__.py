"""The search for a cheap order of a large product. Effort is counted in steps, so results never vary."""
