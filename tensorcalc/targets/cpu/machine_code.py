"""The host's processor, and machine code for it. llvmlite is imported on first need."""

from __future__ import annotations

import ctypes
import warnings
import weakref
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from tensorcalc import caches
from tensorcalc.caches import VERSION
from tensorcalc.forks import LOADING


@dataclass(frozen=True, slots=True)
class Machine:
    vector_bytes: int
    registers: int


@dataclass(frozen=True, slots=True, weakref_slot=True)
class Code:
    """A compiled function. Its memory is freed by the next compilation after the last reference to this."""

    address: int
    #: Those of the other functions that were asked for.
    others: tuple[int, ...]


#: What the driver calls of Python's C API. None of them needs the interpreter's lock.
_FROM_PYTHON = (
    "PyMem_RawMalloc",
    "PyMem_RawCalloc",
    "PyMem_RawFree",
    "PyThread_acquire_lock",
    "PyThread_release_lock",
)
#: The engines and contexts of code that has gone. A finaliser may run in any thread and under any lock, even
#: during a fork, so it only lists them.
_retired: list[tuple[Any, Any]] = []


def host() -> Machine | None:
    """The processor that kernels are written for; None, with a warning, if machine code cannot run here."""
    try:
        with LOADING:
            llvm, _, listed = _llvm()
            # A process can give up its right to executable memory at any time, so this is asked afresh.
            llvm.check_jit_execution()
    except (ImportError, OSError, RuntimeError) as error:
        _warn_once(
            f"tensorcalc runs loops more slowly, as array operations, as llvmlite cannot load or run: {error}"
        )
        return None
    features = listed.split(",")
    if "+avx512f" in features:
        return Machine(64, 32)
    if "+avx" in features:
        return Machine(32, 16)
    return Machine(16, 16 if "+sse2" in features else 32)


@cache
def has_fma() -> bool:
    """Whether the processor has a fused multiply-add. Without one, `llvm.fma` is a slow call."""
    with LOADING:
        return "-fma" not in _llvm()[2].split(",")  # only x86 lists it, or may lack it


@cache
def _warn_once(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=3)


@cache
def _llvm() -> tuple[Any, str, str]:
    """The bindings, the name of the processor, and its features."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    for name in _FROM_PYTHON:
        llvm.add_symbol(name, ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value)
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # some systems do not list them, and the name then implies them
        features = ""
    return llvm, llvm.get_host_cpu_name(), features


def _target_machine() -> Any:
    llvm, processor, features = _llvm()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(cpu=processor, features=features, opt=2, jit=True)


@lru_cache(maxsize=256)
def compiled(module: str, *others: str, optimises: bool = False) -> Code:
    """The machine code of the function `@kernel`. Sizes are arguments, so one text serves many calls."""
    with LOADING:
        while _retired:
            # The engine owns a module that lives in the context, so it has to go first.
            for resource in _retired.pop():
                resource.close()
        llvm, processor, features = _llvm()
        llvm.check_jit_execution()
        # A context and an engine of its own, since shared ones never give memory back.
        context, target = llvm.create_context(), _target_machine()
        key = repr(
            (VERSION, llvm.llvm_version_info, llvm.get_process_triple(), processor, features, module)
        ).encode()
        stored = caches.fetch("code", key)
        # The engine takes the stored code in place of the module's, which then need not even be read.
        parsed = llvm.parse_assembly("" if stored else module, context)
        parsed.triple = llvm.get_process_triple()
        parsed.verify()
        if optimises and not stored:
            _optimise(parsed, target)
        engine = llvm.create_mcjit_compiler(parsed, target)
        engine.set_object_cache(lambda _, content: caches.store("code", key, content), lambda _: stored)
        engine.finalize_object()
        code = Code(
            engine.get_function_address("kernel"),
            tuple([engine.get_function_address(name) for name in others]),
        )
        # The code must not hold them: in a cycle, the collector would close the context before the engine.
        weakref.finalize(code, _retired.append, (engine, context)).atexit = False
        return code


def _optimise(parsed: Any, target: Any) -> None:
    """LLVM's usual passes. No instruction has a fast-math flag, so they change no result."""
    llvm = _llvm()[0]
    parsed.data_layout = str(target.target_data)
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = options.loop_interleaving = False
    with (
        options,
        llvm.create_pass_builder(target, options) as builder,
        builder.getModulePassManager() as passes,
    ):
        passes.run(parsed, builder)


def assembly(module: str, optimises: bool = False) -> str:
    """The assembly of a kernel, for people who tune the compiler."""
    with LOADING:
        parsed, target = _llvm()[0].parse_assembly(module), _target_machine()
        if optimises:
            _optimise(parsed, target)
        return str(target.emit_assembly(parsed))
