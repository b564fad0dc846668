"""Runs one native function on several threads, each of which takes tasks until none is left."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from queue import SimpleQueue

from tensorcalc.planning.machine import cores


class _Share:
    """An offer to one worker to join a call. Whoever takes the lock first decides whether it runs."""

    __slots__ = ("finished", "lock", "work")

    def __init__(self, work: Callable[[], None]) -> None:
        self.work: Callable[[], None] | None = work
        self.lock = threading.Lock()
        self.finished: threading.Event | None = None

    def run(self) -> None:
        with self.lock:
            if self.work is not None:
                self.work()
        if self.finished is not None:
            self.finished.set()

    def withdraw(self) -> None:
        """Wait for the worker if it has begun, and else see to it that it never does."""
        with self.lock:
            self.work = None


class _Pool:
    def __init__(self) -> None:
        self.shares: SimpleQueue[_Share] = SimpleQueue()
        self._workers = 0
        self._growing = threading.Lock()

    def grow(self, workers: int) -> bool:
        """Have this many workers, if the system allows it. Returns whether there is any."""
        with self._growing:
            while self._workers < workers:
                try:
                    threading.Thread(target=self._serve, name="tensorcalc", daemon=True).start()
                except RuntimeError:
                    break
                self._workers += 1
        return self._workers > 0

    def _serve(self) -> None:
        while True:
            self.shares.get().run()


_pool = _Pool()


def _start_afresh() -> None:
    global _pool
    _pool = _Pool()


if hasattr(os, "register_at_fork"):
    # A child inherits none of the threads.
    os.register_at_fork(after_in_child=_start_afresh)


def thread_count() -> int:
    """The processors that this process may use, or OMP_NUM_THREADS if that is fewer."""
    allowed = min(cores(), len(os.sched_getaffinity(0))) if hasattr(os, "sched_getaffinity") else cores()
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(allowed, int(asked)) if asked.isdecimal() and int(asked) > 0 else allowed


def run_together(work: Callable[[], None], tasks: int, is_long: bool, stop: Callable[[], None]) -> None:
    """Call `work` on up to `tasks` threads at once. After an interruption, `stop` makes those calls return.

    Python sees Ctrl-C only outside native code, so during long work the main thread just waits.
    """
    threads = min(thread_count(), tasks)
    waits = is_long and threading.current_thread() is threading.main_thread()
    helpers = threads if waits else threads - 1
    if not helpers or not _pool.grow(helpers):
        work()
        return
    shares = [_Share(work) for _ in range(helpers)]
    finished = threading.Event() if waits else None
    try:
        for share in shares:
            share.finished = finished
            _pool.shares.put(share)
        if finished is None:
            work()
        # With a timeout, since on some systems an endless wait cannot be interrupted.
        while finished is not None and not finished.wait(0.1):
            pass
        for share in shares:
            share.withdraw()
    except BaseException:
        stop()
        for share in shares:
            share.withdraw()
        raise
