"""The host's processor, and machine code for it. llvmlite is imported on first need."""

from __future__ import annotations

import os
import threading
import warnings
import weakref
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

# LLVM is not thread-safe, and a forked child must not inherit it half-way through a compilation.
_compiling = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_compiling.acquire, after_in_parent=_compiling.release, after_in_child=_compiling.release
    )


@dataclass(frozen=True, slots=True)
class Machine:
    vector_bytes: int
    registers: int


@dataclass(frozen=True, slots=True, weakref_slot=True)
class Code:
    """A compiled function. Its memory is freed by the next compilation after the last reference to this."""

    address: int


#: The engines and contexts of code that has gone. A finaliser may run in any thread and under any lock, even
#: during a fork, so it only lists them.
_retired: list[tuple[Any, Any]] = []


@cache
def host() -> Machine | None:
    """The processor that kernels are written for; None, with one warning, if llvmlite cannot load."""
    try:
        with _compiling:
            features = _llvm()[2].split(",")
    except (ImportError, OSError, RuntimeError) as error:
        message = f"tensorcalc runs loops more slowly, as array operations, as llvmlite cannot load: {error}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
        return None
    if "+avx512f" in features:
        return Machine(64, 32)
    if "+avx" in features:
        return Machine(32, 16)
    return Machine(16, 16 if "+sse2" in features else 32)


@cache
def _llvm() -> tuple[Any, str, str]:
    """The bindings, the name of the processor, and its features."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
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
def compiled(module: str) -> Code:
    """The machine code of the function `@kernel`. Sizes are arguments, so one text serves many calls."""
    with _compiling:
        while _retired:
            # The engine owns a module that lives in the context, so it has to go first.
            for resource in _retired.pop():
                resource.close()
        llvm = _llvm()[0]
        # A context and an engine of its own, since shared ones never give memory back.
        context = llvm.create_context()
        parsed = llvm.parse_assembly(module, context)
        parsed.triple = llvm.get_process_triple()
        parsed.verify()
        engine = llvm.create_mcjit_compiler(parsed, _target_machine())
        engine.finalize_object()
        code = Code(engine.get_function_address("kernel"))
        # The code must not hold them: in a cycle, the collector would close the context before the engine.
        weakref.finalize(code, _retired.append, (engine, context)).atexit = False
        return code


def assembly(module: str) -> str:
    """The assembly of a kernel, for people who tune the compiler."""
    with _compiling:
        return str(_target_machine().emit_assembly(_llvm()[0].parse_assembly(module)))
