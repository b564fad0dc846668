"""The errors that tensorcalc raises, and how they point at the text."""

from __future__ import annotations

import os
import re
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

_WIDEST_EXCERPT = 160
_ENDLESS_NAME = re.compile(r"\b(\w{200})\w+")


@dataclass(frozen=True, slots=True)
class Location:
    """The characters `text[start:stop]` of a program."""

    text: str
    start: int
    stop: int
    #: The definitions that are used there.
    definitions: tuple[Location, ...] = ()

    def excerpt(self) -> str:
        """The line that holds the location, with carets under it."""
        line_start = self.text.rfind("\n", 0, self.start) + 1
        line = self.text[line_start:].partition("\n")[0]
        column = self.start - line_start
        if len(line) > _WIDEST_EXCERPT:
            cut = max(0, column - _WIDEST_EXCERPT // 2)
            before = "… " if cut else ""
            after = " …" if cut + _WIDEST_EXCERPT < len(line) else ""
            line = before + line[cut : cut + _WIDEST_EXCERPT] + after
            column += len(before) - cut
        number = self.text.count("\n", 0, self.start) + 1
        margin = f"  line {number}: " if "\n" in self.text.strip() else "    "
        carets = "^" * max(1, min(self.stop - self.start, len(line) - column))
        used = [f"\nIt uses this definition:\n{each.excerpt()}" for each in self.definitions]
        return f"{margin}{line}\n{' ' * (len(margin) + column)}{carets}{''.join(used)}"


class TensorCalcError(ValueError):
    """The base of every error that tensorcalc raises."""

    def __init__(self, cause: str, location: Location | None = None, advice: str = "") -> None:
        parts = (cause, location.excerpt() if location else "", advice)
        super().__init__(_ENDLESS_NAME.sub(r"\1…", "\n".join(part for part in parts if part)))


class ParseError(TensorCalcError):
    """The text is not a program, or it has two readings."""


class ShapeError(TensorCalcError):
    """The arrays' shapes do not fit the program."""


class InputError(TensorCalcError):
    """An input or an option is missing, unknown, or of the wrong kind."""


class LimitError(TensorCalcError):
    """The job is beyond a limit on size or memory."""


class InternalError(TensorCalcError):
    """A fault of tensorcalc's own."""


class TensorCalcWarning(UserWarning):
    """A result may not be what was meant, or may not be accurate."""


def report(problem: Exception) -> None:
    """Raise an error. Give a warning, at the line that called tensorcalc."""
    if not isinstance(problem, Warning):
        raise problem
    package = os.path.dirname(__file__) + os.sep
    places = enumerate(traceback.walk_stack(sys._getframe()), 1)
    # The outermost of our frames, since torch.compile's wrappers may lie between them.
    own = [level for level, (frame, _) in places if frame.f_code.co_filename.startswith(package)]
    warnings.warn(problem, stacklevel=own[-1] + 1)


def add_context(error: TensorCalcError, words: str, location: Location | None = None) -> None:
    """Say in the message at which step, or in which use of a definition, the error arose."""
    error.args = ("\n".join([str(error), words, *([location.excerpt()] if location else [])]),)


CALLERS_NOTE = "It was raised by an object that was passed to tensorcalc."


@contextmanager
def callers_code() -> Iterator[None]:
    """Marks what the caller's own code raises, so that it is not taken for a fault of ours."""
    try:
        yield
    except Exception as error:
        error.add_note(CALLERS_NOTE)
        raise
