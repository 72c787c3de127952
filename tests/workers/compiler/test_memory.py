"""A worker that compiles for ever neither grows nor dies."""

import subprocess
import sys

# In a process of its own, where no memory that other tests freed can hide the growth.
MANY_KERNELS = """
import psutil
from treefold_workers.compute.compiler.targets import KERNEL, Kernel, host

def compile_many(numbers):
    for number in numbers:
        Kernel([f"define void @{KERNEL}(ptr %p) {{ store i64 {number}, ptr %p ret void }}"], host())
    return psutil.Process().memory_info().rss

before = compile_many(range(50))
print((compile_many(range(50, 250)) - before) / 200)
"""


def test_a_kernel_that_is_dropped_leaves_almost_nothing(monkeypatch):
    monkeypatch.setenv("TREEFOLD_KERNEL_CACHE", "off")  # Else a second run would compile nothing.
    bytes_each = float(subprocess.check_output([sys.executable, "-c", MANY_KERNELS], timeout=120))
    assert bytes_each < 5 * 1024


# Single pages are free in one place, and longer stretches only 8 GiB from there.
SCATTERED_MEMORY = """
import ctypes, mmap
from treefold_workers.compute.compiler.targets import KERNEL, Kernel, host

def long_kernel_reading(constant):
    padding = " ".join(f"store volatile i64 {number}, ptr %p" for number in range(3000))
    body = f"{padding} %read = load volatile i64, ptr @constant store i64 %read, ptr %p ret void"
    pieces = [f"@constant = private constant i64 {constant}", f"define void @{KERNEL}(ptr %p) {{ {body} }}"]
    return Kernel(pieces, host())

kernels = [long_kernel_reading(1)]
near = [mmap.mmap(-1, mmap.PAGESIZE) for _ in range(20_000)]
between = mmap.mmap(-1, 2**33, flags=mmap.MAP_PRIVATE, prot=0)
far = [mmap.mmap(-1, mmap.PAGESIZE) for _ in range(3000)]
del near[::2]
kernels += [long_kernel_reading(2), long_kernel_reading(3)]
for kernel in kernels:
    kernel.run(word := ctypes.create_string_buffer(8))
    print(ctypes.c_int64.from_buffer(word).value)
"""


def test_a_kernel_reaches_its_constants_when_free_memory_is_scattered():
    printed = subprocess.check_output([sys.executable, "-c", SCATTERED_MEMORY], text=True, timeout=120)
    assert printed.split() == ["1", "2", "3"]
