"""Run the named suites, or all of them, and print their tables as Markdown."""

import argparse
import os
import platform
import subprocess
import sys
from importlib.metadata import version

SUITES = (
    "workloads",
    "analyses",
    "layouts",
    "cdo",
    "grib",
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
    for suite in suites:
        # A process each: Numba and JAX fix their thread counts once, and the suites need different ones.
        subprocess.run([sys.executable, "-c", f"from benchmarks.{suite} import main; main()"], check=True)


if __name__ == "__main__":
    main()
