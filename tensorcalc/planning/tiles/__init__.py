"""Statements that share an index run a tile at a time, with their intermediates in the cache."""
