"""Run the named suites, or all of them, and print their tables as Markdown."""

import argparse
import compileall
import os
import platform
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

SUITES = (
    "workloads",
    "analyses",
    "layouts",
    "gil",
    "cdo",
    "starting",
    "grib",
    "space",
    "vocabulary",
    "kernels",
    "windows",
    "latency",
    "notebooks",
    "opening",
    "remote",
    "scaling",
    "planning",
    "large_cluster",
    "memory",
    "refreshing",
)


def passes(suite):
    start = time.monotonic()
    # A process each: Numba and JAX fix their thread counts once, and the suites need different ones.
    status = subprocess.call([sys.executable, "-c", f"from benchmarks.{suite} import main; main()"])
    print(f"\n`{suite}` {'FAILED after' if status else 'took'} {time.monotonic() - start:.0f} s.", flush=True)
    return not status


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    suites = parser.parse_args().suites or SUITES
    if unknown := set(suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(unknown)}")
    versions = ", ".join(
        f"{name} {version(name)}" for name in ("numpy", "dask", "xarray", "zarr", "llvmlite")
    )
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, {versions}")
    sys.stdout.flush()
    # As an install does. Where Python may not write bytecode, every start would compile the source again.
    for folder in "engine", "workers", "service", "client":
        compileall.compile_dir(Path(__file__).parent.parent / folder, quiet=1)
    if failed := [suite for suite in suites if not passes(suite)]:
        sys.exit(f"Failed: {' '.join(failed)}")


if __name__ == "__main__":
    main()
