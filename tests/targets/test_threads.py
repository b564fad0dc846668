"""Kernels among threads, forks and interruptions, and without llvmlite."""

import os
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tensorcalc as tc
from tensorcalc.targets.cpu import machine_code
from tensorcalc.targets.cpu.threads import thread_count
from tests.support import assert_close

KERNEL_SUM = "y[i] := exp(-sum[d]((x[i,d] - z[j,d])^2))*w[j]"
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def points(count, seed=0):
    random = np.random.default_rng(seed)
    return {"x": random.random((count, 3)), "z": random.random((count, 3)), "w": random.random(count)}


def python(script, **options):
    command = [sys.executable, "-c", "import numpy as np, tensorcalc as tc\n" + textwrap.dedent(script)]
    return subprocess.Popen(
        command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, text=True, **options
    )


def output_of(script):
    with python(script) as process:
        try:
            output = process.communicate(timeout=120)[0]
        finally:
            process.kill()
    assert process.returncode == 0
    return output.split()


def test_equal_calls_give_equal_bits_with_any_number_of_threads(monkeypatch):
    inputs = points(1100)
    first = tc.contract_grad(KERNEL_SUM, **inputs)
    for threads in ("1", "2", "7", "2"):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        for name, gradient in tc.contract_grad(KERNEL_SUM, **inputs).items():
            assert gradient.tobytes() == first[name].tobytes()


def test_a_scatter_loses_no_update():
    positions = np.random.default_rng(0).integers(0, 5, 2_000_000)
    for _ in range(5):
        counts = tc.contract("h[I[n] in range(5)] := 1", I=positions)
        np.testing.assert_array_equal(counts, np.bincount(positions))


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs CPU affinity")
def test_the_count_follows_affinity_and_the_environment(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: {0, 2, 4, 6})
    monkeypatch.setattr("tensorcalc.targets.cpu.threads.cores", lambda: 8)
    for asked, expected in [("", 4), ("3", 3), ("2,1", 2), ("64", 4), ("0", 4), ("many", 4)]:
        monkeypatch.setenv("OMP_NUM_THREADS", asked)
        assert thread_count() == expected


def test_many_threads_call_at_once():
    start = threading.Barrier(6)

    def work(seed):
        inputs = points(600 + 7 * seed, seed)
        start.wait()
        return inputs, [tc.contract(KERNEL_SUM, **inputs) for _ in range(5)]

    with ThreadPoolExecutor(6) as pool:
        for inputs, results in pool.map(work, range(6)):
            expected = np.exp(-((inputs["x"][:, None] - inputs["z"]) ** 2).sum(-1)) @ inputs["w"]
            for result in results:
                assert_close(result, expected)


@posix_only
def test_a_forked_child_runs_old_and_new_kernels():
    script = """
        import os
        x = np.arange(1e6)
        assert tc.contract("s := abs(x[i] - 1)", x=x) == abs(x - 1).sum()
        if os.fork() == 0:
            old, new = tc.contract("s := abs(x[i] - 1)", x=x), tc.contract("(max) s := 2*x[i] + 1", x=x)
            print(old == abs(x - 1).sum(), new, flush=True)
            os._exit(0)
        os.wait()
    """
    assert output_of(script) == ["True", "1999999.0"]


def output_after_ctrl_c(script):
    with python(script) as process:
        try:
            assert process.stdout.readline() == "running\n"
            process.send_signal(signal.SIGINT)
            return process.communicate(timeout=60)[0]
        finally:
            process.kill()


@posix_only
def test_ctrl_c_stops_a_call_that_would_take_hours():
    script = """
        import signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        x = np.linspace(0, 1, 3_000_000)
        threading.Timer(1.5, lambda: print("running", flush=True)).start()
        try:
            tc.contract("y[i] := sin(x[i]*x[j]) |> abs", x=x)
        except KeyboardInterrupt:
            print("stopped", tc.contract("s := abs(x[i] - x[i]) + x[i]^0", x=x))
    """
    assert output_after_ctrl_c(script) == "stopped 3000000.0\n"


def test_without_llvmlite_the_array_executor_takes_over_with_one_warning():
    script = """
        import sys, warnings
        sys.modules["llvmlite"] = None
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            print(tc.contract("s := abs(x[i])", x=-np.ones(10**5)))
            print(tc.contract("(max) s := x[i] + 1", x=np.ones(10**5)))
            print(tc.contract("ij,jk,kl->", *[np.ones((2, 2))] * 3))
        print(len(caught), "llvmlite" in str(caught[0].message))
    """
    assert output_of(script) == ["100000.0", "2.0", "16.0", "1", "True"]


def test_new_shapes_reuse_machine_code():
    def compilations(lengths):
        before = machine_code.compiled.cache_info().misses
        for n in lengths:
            a, b = np.ones((n, 37)), np.zeros((n + 16, 37))
            assert (tc.contract("D[i,j] := abs(X[i,k] - Y[j,k])", a, b) == 37).all()
        return machine_code.compiled.cache_info().misses - before

    compilations(range(81, 97))
    assert compilations(range(97, 113)) <= 2


def test_no_name_of_the_users_reaches_generated_code(monkeypatch):
    from tensorcalc.targets.cpu import assembly

    modules = []
    monkeypatch.setattr(
        assembly, "compiled", lambda module: modules.append(module) or machine_code.compiled(module)
    )
    tc.contract("secret[hidden] := exp(unseen[hidden,veiled])", unseen=np.ones((200, 200)))
    assert modules
    assert not any(word in module for module in modules for word in ("secret", "hidden", "unseen", "veiled"))


@posix_only
def test_no_access_strays_past_the_end_of_an_array():
    # Each array ends, or starts, at a page that may not be touched.
    script = """
        import ctypes, mmap
        page = mmap.PAGESIZE
        def fenced(array, at_end):
            length = -(-array.nbytes // page) * page
            memory = mmap.mmap(-1, length + 2 * page)
            start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
            for fence in (start, start + page + length):
                assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(fence), page, 0) == 0
            offset = page + (length - array.nbytes) * at_end
            copy = np.frombuffer(memory, array.dtype, array.size, offset).reshape(array.shape)
            copy[...] = array
            return copy
        sources = [
            "y[i,j] := A[mod(i+1),mod(j-3)] + A[clamp(i-1),clamp(j+2)]*A[pad(i+1),pad(j-1)] + A[i,j]",
            "y[j,i] := A[i,j]*2",
            "y[i] := exp(A[i,j+k]) (k in range(3))",
            "n := size(A, 1); y[i,j] := A[i,$n-1-j] + A[I[i],j]",
        ]
        A = np.random.default_rng(0).random((131, 157))
        for source in sources:
            inputs = {"A": A, "I": np.full(131, 130)}
            expected = tc.value_and_grad(source, inputs)
            for at_end in (False, True):
                moved = {name: fenced(each, at_end) for name, each in inputs.items()}
                actual = tc.value_and_grad(source, moved)
                print((actual[0] == expected[0]).all() and (actual[1]["A"] == expected[1]["A"]).all())
    """
    assert output_of(script) == ["True"] * 8


def test_machine_code_can_be_collected_with_a_cycle():
    script = """
        import gc
        from tensorcalc.targets.cpu import machine_code

        for _ in range(20):
            cycle = [machine_code.compiled.__wrapped__("define void @kernel() { ret void }")]
            cycle.append(cycle)
            del cycle
            gc.collect()
            assert len(machine_code._retired) == 1
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], check=True, cwd=Path(__file__).parents[2])
