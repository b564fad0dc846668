"""Shrink or grow a case, for `--scale`."""

#: The shortest axis that still holds a convolution's window.
_SHORTEST = 8


def scaled(length: int, scale: float) -> int:
    return max(round(length * scale), min(length, _SHORTEST))
