"""Forks, a ban on executable memory, and faults of our own."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tensorcalc as tc
from tensorcalc import pipeline


def run_alone(script):
    root = Path(__file__).parent.parent
    finished = subprocess.run(
        [sys.executable, "-c", script], cwd=root, capture_output=True, text=True, timeout=200
    )
    assert finished.returncode == 0, finished.stderr
    return finished.stdout.strip()


FORKS = """
import itertools, os, signal, sys, threading
import numpy as np, tensorcalc as tc

def plan(number):
    text = f"y[i] := sin(A[i,j] + {number})*A[j,k]*A[k,l]*A[l,0]"
    return tc.value_and_grad(text, A=np.ones((130, 130) if number % 16 == 1 else (3, 3)))

sys.setswitchinterval(1e-5)
threading.Thread(target=lambda: [plan(number) for number in itertools.count()], daemon=True).start()
failures = 0
for number in range(30):
    if not (child := os.fork()):
        signal.alarm(120)
        plan(-16 * number)
        os._exit(0)
    failures += bool(os.waitpid(child, 0)[1])
print(failures, flush=True)
os._exit(0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the system cannot fork")
def test_a_fork_while_another_thread_plans():
    assert run_alone(FORKS) == "0"


FORK_DURING_AN_IMPORT = """
import os, threading, time
from tensorcalc.forks import LOADING

def load():
    with LOADING:
        import logging
        begun.set()
        time.sleep(0.3)
        logging.getLogger("as a module does when it is imported")

begun = threading.Event()
threading.Thread(target=load).start()
begun.wait()
print(os.waitpid(os.fork() or os._exit(0), 0)[1])
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the system cannot fork")
def test_a_fork_waits_for_an_import_that_makes_a_logger():
    assert run_alone(FORK_DURING_AN_IMPORT) == "0"


NO_EXECUTABLE_MEMORY = """
import ctypes, warnings
import numpy as np, tensorcalc as tc

if {compiles_first}:
    tc.contract("s := sin(x[i])", x=np.ones(50_000))
PR_SET_MDWE, REFUSE_EXEC_GAIN = 65, 1
if ctypes.CDLL(None).prctl(PR_SET_MDWE, REFUSE_EXEC_GAIN, 0, 0, 0):
    raise SystemExit(print("unsupported"))
A = np.ones((2, 2))
with warnings.catch_warnings(record=True) as caught:
    print(tc.contract("ij,jk,kl->", A, A, A), tc.contract("s := abs(x[i])", x=-np.ones(50_000)), len(caught))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it is a setting of Linux")
@pytest.mark.parametrize("compiles_first", [False, True])
def test_a_process_that_may_not_make_memory_executable(compiles_first):
    printed = run_alone(NO_EXECUTABLE_MEMORY.format(compiles_first=compiles_first))
    if printed == "unsupported":
        pytest.skip("the kernel is older than this setting")
    assert printed == "16.0 50000.0 1"


@pytest.mark.parametrize("function", [tc.contract, tc.contract_grad, tc.vjp, tc.jacobian, tc.explain])
@pytest.mark.parametrize("wrap", [str, tc.compile])
def test_a_fault_of_ours_says_so_and_shows_the_call(monkeypatch, function, wrap):
    def broken(*arguments):
        raise KeyError("lost")

    monkeypatch.setattr(pipeline, "bind", broken)
    with pytest.raises(tc.TensorCalcError, match="fault in tensorcalc") as caught:
        function(wrap("faulty[i] := sin(A[i,j])"), A=np.full((3, 5), 123.0, np.float32))
    for part in ("KeyError", "faulty[i] := sin(A[i,j])", "float32", "(3, 5)"):
        assert part in str(caught.value)
    assert "123" not in str(caught.value)
    assert isinstance(caught.value.__cause__, KeyError)


def test_the_callers_own_errors_stay_theirs():
    def optimiser(*product):
        raise KeyError("mine")

    class Unreadable:
        def __array__(self, *arguments, **keywords):
            raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        tc.contract("ij,jk,kl->il", *[np.ones((2, 2))] * 3, optimize=optimiser)
    with pytest.raises(KeyError, match="mine"):
        tc.contract("s := x[i]", x=Unreadable())
