"""Threads that enter one package from different ends."""

import subprocess
import sys

# Without the guard, Python 3.11 fails this with "partially initialized module".
SCRIPT = """
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from treefold_service import imports

imports.one_thread_at_a_time()
with ThreadPoolExecutor(2) as pool:
    package, module = pool.map(import_module, ["numcodecs", "numcodecs.zstd"])
print(package.Zstd is module.Zstd)
"""


def test_a_package_is_imported_once_and_whole():
    run = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert run.stdout == "True\n", run.stderr
