"""Progress bars for long searches and sliced runs, shown only in a call with `progress=True`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tensorcalc.forks import LOADING

_is_shown = ContextVar("tensorcalc progress", default=False)


@contextmanager
def shown(wanted: bool) -> Iterator[None]:
    token = _is_shown.set(wanted)
    try:
        yield
    finally:
        _is_shown.reset(token)


def is_shown() -> bool:
    return _is_shown.get()


@contextmanager
def bar(label: str, total: float) -> Iterator[Callable[[float], object]]:
    """Gives the function that adds to the work done. Work inside this gets no bars of its own."""
    if not _is_shown.get():
        yield lambda amount: None
        return
    with LOADING:
        from tqdm.auto import tqdm

    layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with tqdm(desc=label, total=total, bar_format=layout) as drawn, shown(False):
        yield drawn.update
