"""What each release computed, which every later commit must reproduce.

A file in `records` is written once, by `write` in a checkout of its release, and is never edited.
A record holds its own inputs, so the lists in `programs` and `calls` can change for the next release.
"""
