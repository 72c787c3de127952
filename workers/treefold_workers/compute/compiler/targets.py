"""Handing IR to LLVM: the only module that imports llvmlite."""

from __future__ import annotations

import ctypes
import threading
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from treefold_engine.expr.nodes import walk
from treefold_engine.settings import MIB
from treefold_workers.compute.compiler.loop import Loop, Variant
from treefold_workers.compute.compiler.lowering import held_as
from treefold_workers.compute.compiler.nest import cpu_function, gpu_function, threads_on_cpu_function
from treefold_workers.compute.compiler.routine import Routine
from treefold_workers.disk_cache import DiskCache

KERNEL = "kernel"
CACHED_KERNELS = 512
"""About 70 KB each."""
_REGISTERS_FOR_STATE = 10
"""Of 16. With all of them, a float32 mean spilled its temporaries and took half as long again."""
_KERNELS_PER_LINKER = 32
"""A linker keeps 10 KB of every kernel that it ever had, until it goes itself."""
_OPTIONS_VERSION = 1
"""Raise it when the passes or the machine's options change, so that kernels on disk are compiled again."""

_on_disk = DiskCache("kernel", most_bytes=120 * MIB, bytes_between_counts=MIB)
"""About 6 KB each."""

_lock = threading.RLock()
"""Held while compiling, so that two threads which need one kernel compile it once."""


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str = ""
    register_bytes: int = 16

    def machine(self) -> Any:
        """A new one each time: a TargetMachine must not serve two engines."""
        _initialise()
        target = llvm.Target.from_triple(self.triple)
        return target.create_target_machine(
            cpu=self.cpu, features=self.features, opt=2, reloc="pic", codemodel="small"
        )


PTX = Target("nvptx64-nvidia-cuda", "sm_70", "+ptx70")
"""Drivers compile PTX for any later GPU."""


@cache
def _initialise() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


@cache
def host() -> Target:
    try:
        features = llvm.get_host_cpu_features()
    except RuntimeError:  # LLVM may not know them, as on Apple's processors. The name then implies them.
        features = llvm.FeatureMap()
    register_bytes = 64 if features.get("avx512f") else 32 if features.get("avx2") else 16
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features.flatten(), register_bytes)


def vector_width(loop: Loop, variant: Variant, target: Target) -> int:
    """A register of the narrowest input, as long as the state then stays in registers."""
    stepped = loop.step
    if batch := loop.batch:
        changing = (
            step for step, field in zip(batch.meanwhile, loop.state, strict=True) if step is not field
        )
        stepped = (*batch.step, *changing)
    emits_once = batch or (loop.start is not None and loop.state)
    held = dict.fromkeys(stepped if emits_once else (*stepped, *loop.emit))
    sizes = [dtype.itemsize for field in held for dtype in held_as(field.dtype)]
    narrowest = min((each.dtype.itemsize for each in walk(held) if each.op == "var"), default=8)
    width = max(16, target.register_bytes // narrowest) if None not in variant.lane_strides else 16
    while (
        width > 2
        and width * sum(sizes) > _REGISTERS_FOR_STATE * target.register_bytes
        and width * max(sizes) > target.register_bytes
    ):
        width //= 2
    # A batch of float32 does better with a few fields spilled than with registers half empty.
    return min(max(width, target.register_bytes // 4 if batch and narrowest <= 4 else 1), variant.widest)


def _optimised(pieces: Iterable[str], target: Target) -> tuple[Any, Any]:
    machine = target.machine()
    module = llvm.parse_assembly("\n".join(dict.fromkeys(pieces)))
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    module.verify()
    tuning = llvm.create_pipeline_tuning_options(speed_level=1)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = (
        tuning.loop_interleaving
    ) = False
    builder = llvm.create_pass_builder(machine, tuning)
    passes = builder.getModulePassManager()
    passes.run(module, builder)
    # llvmlite's `close` finds a base class's empty `_dispose` first, and so leaks 40 KiB a kernel.
    llvm.newpassmanagers.NewPassManager._dispose(passes)
    passes.detach()
    return module, machine


def listing(pieces: Iterable[str], target: Target, assembly: bool) -> str:
    with _lock:
        module, machine = _optimised(pieces, target)
        return str(machine.emit_assembly(module) if assembly else module)


def _object_code(pieces: list[str], target: Target) -> bytes:
    compiler = llvmlite.__version__, llvm.llvm_version_info, _OPTIONS_VERSION
    key = "\n".join((repr(compiler), repr(target), *pieces))
    if (code := _on_disk.get(key)) is None:
        module, machine = _optimised(pieces, target)
        _on_disk.put(key, code := bytes(machine.emit_object(module)))
    return code


@lru_cache(1)
def _linker(_generation: int) -> Any:
    """ORC, because it raises on a missing symbol where MCJIT would crash later.

    JITLink keeps a kernel's code and constants in one mapping. The default linker maps them apart, and
    aborts the process when they land over 2 GiB from each other, as they can in a worker that has run long.
    """
    return llvm.create_lljit_compiler(host().machine(), use_jit_link=True)


class Kernel:
    """Machine code, which lives as long as this does. Calling it releases the GIL."""

    def __init__(self, pieces: list[str], target: Target, arguments: int = 0) -> None:
        library = llvm.JITLibraryBuilder().add_object_img(_object_code(pieces, target))
        number = next(_numbers)
        linker = _linker(number // _KERNELS_PER_LINKER)
        code = library.add_current_process().export_symbol(KERNEL).link(linker, f"{KERNEL}{number}")
        weakref.finalize(self, _unload, code, linker).atexit = False
        self.run: Callable[[bytes], None] = ctypes.CFUNCTYPE(None, ctypes.c_char_p)(code[KERNEL])
        self.call: Callable[..., int] = ctypes.CFUNCTYPE(*[ctypes.c_int64] * (1 + arguments))(code[KERNEL])
        """For a routine, which takes so many `arguments`."""
        self.address: int = code[KERNEL]


def _unload(code: Any, _linker_that_must_outlive_it: Any) -> None:
    code.close()


_numbers = iter(range(2**62))


def _compiled_once(compile_: Callable[..., Any]) -> Callable[..., Any]:
    recent = lru_cache(CACHED_KERNELS)(compile_)

    @lru_cache(CACHED_KERNELS)
    def locked(*key: Any) -> Any:
        with _lock:
            return recent(*key)

    return locked


@_compiled_once
def cpu_kernel(loop: Loop, variant: Variant, target: Target) -> Kernel:
    return Kernel(cpu_function(KERNEL, loop, variant, vector_width(loop, variant, target)), target)


@_compiled_once
def threads_on_cpu_kernel(loop: Loop, variant: Variant) -> Kernel:
    return Kernel(threads_on_cpu_function(KERNEL, loop, variant), host())


@_compiled_once
def ptx_kernel(loop: Loop, variant: Variant) -> str:
    return listing(gpu_function(KERNEL, loop, variant), PTX, assembly=True)


def linked(write: Callable[[], Routine]) -> Callable[[], Kernel]:
    """The routine's one kernel, which is never unloaded. Of two, one would go while a thread ran it."""

    @_compiled_once
    def kernel() -> Kernel:
        routine = write()
        return Kernel(routine.pieces(), host(), len(routine.arguments))

    return kernel
