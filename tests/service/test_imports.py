"""Threads that enter one package from different ends."""

import subprocess
import sys

# Unguarded, Python 3.11 fails such a race with "partially initialized module" or a deadlock error.
SCRIPT = """
import importlib._bootstrap, sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from treefold_service.cluster.calls import on_worker

machinery = dict(vars(importlib._bootstrap))
sys.setswitchinterval(1e-5)
ours = ["tasks.prepared", "sources.joining", "storage.s3", "formats.hdf5.layouts"]

def codec(name):
    from treefold_workers.formats.layouts.codecs import _module
    return _module(name)

with ThreadPoolExecutor(4) as pool:
    list(pool.map(on_worker(import_module), [f"treefold_workers.{name}" for name in ours]))
    package, zstd, _ = pool.map(on_worker(codec), ["numcodecs", "numcodecs.zstd", "numcodecs.blosc"])
print(package.Zstd is zstd.Zstd, machinery == vars(importlib._bootstrap), "h5py" in sys.modules)
"""


def test_packages_are_imported_whole_and_libraries_only_when_needed():
    run = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, timeout=120)
    assert run.stdout == "True True False\n", run.stderr
