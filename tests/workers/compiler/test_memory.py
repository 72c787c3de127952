"""A worker that compiles for ever does not grow."""

import subprocess
import sys

# In a process of its own, where no memory that other tests freed can hide the growth.
SCRIPT = """
import psutil
from treefold_workers.compute.compiler.targets import KERNEL, Kernel, host

def compile_many(numbers):
    for number in numbers:
        Kernel([f"define void @{KERNEL}(ptr %p) {{ store i64 {number}, ptr %p ret void }}"], host())
    return psutil.Process().memory_info().rss

before = compile_many(range(50))
print((compile_many(range(50, 250)) - before) / 200)
"""


def test_a_kernel_that_is_dropped_leaves_almost_nothing():
    bytes_each = float(subprocess.check_output([sys.executable, "-c", SCRIPT], timeout=120))
    assert bytes_each < 5 * 1024
