"""Our errors where NumPy's is no `ValueError`, so that a handler written for either catches them."""

from tensorcalc.errors import InputError


class InputTypeError(InputError, TypeError):
    """A bad cast, or an argument of the wrong type."""


class InputIndexError(InputError, IndexError):
    """A label, or a position in a path, is out of range."""


class InputRuntimeError(InputError, RuntimeError):
    """A path does not multiply all the operands."""


class InputKeyError(InputError, KeyError):
    """No search has this name."""

    __str__ = InputError.__str__  # a KeyError would show the message in quotes, on one line
