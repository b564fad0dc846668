import re

import pytest

from tensorcalc.errors import ParseError
from tensorcalc.notation import format_source, parse


def statement(text):
    return parse(text).statements[-1]


def printed(text):
    """The standard spelling of `text`, which must read back as the same program."""
    source = parse(text)
    result = format_source(source)
    assert parse(result) == source, result
    return result


def refusal(text, kind=ParseError):
    with pytest.raises(kind) as caught:
        parse(text)
    return str(caught.value)


def offers(message):
    """The statements that a message offers, without their comments."""
    lines = message.split("\n")
    carets = max((n for n, line in enumerate(lines) if re.fullmatch(r" +\^+", line)), default=len(lines))
    return [line.partition("   #")[0].strip() for line in lines[carets + 1 :] if line.startswith("    ")]
