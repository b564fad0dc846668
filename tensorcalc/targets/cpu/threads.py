"""The threads that share a kernel's tasks. They wait inside the driver, and never need the interpreter."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from tensorcalc.forks import LOADING
from tensorcalc.planning.machine import cores
from tensorcalc.targets.cpu.machine_code import Code

_new_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_acquire = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
    ("PyThread_acquire_lock", ctypes.pythonapi)
)
_calloc = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)(
    ("PyMem_RawCalloc", ctypes.pythonapi)
)
_Result = TypeVar("_Result")
_Worker = ctypes.c_int64 * 16


@dataclass(frozen=True)
class Host:
    """A library whose threads run our work. They spin while they wait, and would be in the way of others."""

    #: The address of OpenMP's `GOMP_parallel`, or 0 if its threads cannot be used.
    team: Callable[[], int]
    thread_count: Callable[[], int]
    #: In place of NumPy's, whose BLAS has threads of its own. It takes `out` as a third argument.
    matmul: Callable[..., object]


@dataclass(slots=True)
class _Pool:
    #: Of the workers that driver.ll describes. They are never freed, since their threads outlive the modules.
    address: int
    started: int = 0


@cache
def _pool(process: int) -> _Pool:
    """A forked child inherits none of the threads, so each process has its own."""
    return _Pool(_calloc(cores(), ctypes.sizeof(_Worker)))


def workers(driver: Code, host: Host | None) -> tuple[int, int, int]:
    """The address of the host's team or of our pool, and how many threads may work, the caller's included."""
    if host and (team := host.team()):
        return team, 0, host.thread_count()
    pool, wanted = _pool(os.getpid()), min(cores(), host.thread_count()) if host else thread_count()
    if pool.started < wanted - 1:
        with LOADING, suppress(RuntimeError):  # the system may refuse more threads
            serve = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(driver.others[0])
            while pool.started < wanted - 1:
                address = pool.address + pool.started * ctypes.sizeof(_Worker)
                _Worker.from_address(address)[1:3] = locks = [_new_lock(), _new_lock()]
                for lock in locks:
                    _acquire(lock, 0)
                threading.Thread(target=serve, args=[address], name="tensorcalc", daemon=True).start()
                pool.started += 1
    return 0, pool.address, min(wanted, pool.started + 1)


def thread_count() -> int:
    """The processors that this process may use, or OMP_NUM_THREADS if that is fewer."""
    allowed = min(cores(), len(os.sched_getaffinity(0))) if hasattr(os, "sched_getaffinity") else cores()
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(allowed, int(asked)) if asked.isdecimal() and int(asked) > 0 else allowed


def interruptibly(
    run: Callable[[], _Result], frame: Any, watch: Callable[[], object] | None = None
) -> _Result:
    """Python sees Ctrl-C only outside native code, so the main thread leaves a long run to another.

    Meanwhile it calls `watch` now and then.
    """
    outcome: Future[_Result] = Future()
    ended = threading.Event()

    def work() -> None:
        try:
            outcome.set_result(run())
        except BaseException as error:
            outcome.set_exception(error)
        ended.set()

    if threading.current_thread() is not threading.main_thread() and not watch:
        return run()
    try:
        threading.Thread(target=work, name="tensorcalc", daemon=True).start()
        # With a timeout, since on some systems an endless wait cannot be interrupted.
        while not ended.wait(0.1):
            if watch:
                watch()
    except RuntimeError:  # the system refuses more threads
        return run()
    except BaseException:
        frame[0] = 1
        ended.wait()
        raise
    return outcome.result()
