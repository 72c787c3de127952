"""The conformance suite and the benchmark run where only the engine's own dependencies are installed."""

import os
import re
import subprocess
import sys
from pathlib import Path

PACKAGES = ["numpy", "ml_dtypes", "llvmlite", "cachetools", "pytest", "pydantic"]
THEIR_DEPENDENCIES = [
    *("_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments"),
    *("pydantic_core", "annotated_types", "typing_extensions", "typing_inspection"),
]
OURS = ["treefold_engine", "treefold_workers", "tests", "benchmarks"]

BARE_PYTEST = f"""
import sys

class Bare:
    def find_spec(self, name, path=None, target=None):
        allowed = {PACKAGES + THEIR_DEPENDENCIES + OURS} + list(sys.stdlib_module_names)
        if path is None and name not in allowed and not name.startswith("_sysconfigdata"):
            raise ModuleNotFoundError(f"No module named {{name!r}} on a bare box", name=name)

sys.meta_path.insert(0, Bare())
import pytest
sys.exit(pytest.main(sys.argv[1:]))
"""
CASES = [
    "test_no_valid_element[gpu-on-cpu]",
    "test_each_group_is_reduced_alone[gpu-on-cpu-shape0",
    "test_weighted_forms[gpu-on-cpu-float32",
    "test_a_window_may_dwarf_the_array[gpu-on-cpu]",
    "test_it_reports_both_targets",
]


def test_with_other_packages_blocked(tmp_path):
    arguments = ["tests/conformance", "tests/gpu/test_benchmark.py", "-k", " or ".join(CASES), "-q"]
    done = subprocess.run(
        [sys.executable, "-c", BARE_PYTEST, *arguments, "-p", "no:cacheprovider", f"--basetemp={tmp_path}"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(rf"\b{len(CASES)} passed", done.stdout), done.stdout
