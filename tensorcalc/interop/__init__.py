"""The caller's arrays: which library they belong to, and whether they can be used."""
