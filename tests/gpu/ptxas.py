"""NVIDIA's assembler, as the judge of generated PTX."""

import os
import re
import shutil
import subprocess
from importlib import metadata

import pytest

WHEEL = "nvidia-cuda-nvcc-cu12"
FLOAT_ARITHMETIC = re.compile(r"\b(?:add|sub|mul|mad|fma|div|rcp|sqrt)(?:\.\w+)*\.b?f(?:16|32|64)(?:x2)?\b")
INEXACT = re.compile(r"\S*\.(?:approx|ftz|full)\b\S*")


def find():
    try:
        return next(str(file.locate()) for file in metadata.files(WHEEL) if file.stem == "ptxas")
    except metadata.PackageNotFoundError:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        return shutil.which("ptxas") or stop(f"ptxas is not on PATH; pip install {WHEEL}")


def assemble(modules, folder):
    """Many modules in one run. Their kernels and tables, which share names, are numbered first."""
    header, bodies = "", []
    for number, module in enumerate(modules):
        header, body = re.split(r"(?<=\.address_size 64\n)", module)
        bodies.append(re.sub(r"\b(kernel(?=\(|_param)|table[0-9a-f]+)", rf"\g<1>_{number}", body))
    (folder / "all.ptx").write_text(header + "".join(bodies))
    command = [find(), "-O0", "-arch=sm_80", "all.ptx", "-o", "all.cubin"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr


def loosely_rounded(module):
    """Instructions that may not round as IEEE 754 does. Without `.rn`, ptxas may fuse two into one."""
    unpinned = [each for each in FLOAT_ARITHMETIC.findall(module) if ".rn." not in each]
    return {*unpinned, *INEXACT.findall(module)}
