"""The image that deploy/Dockerfile builds."""

import json
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.containers.podman import BASE
from tests.deploy.tools import REPOSITORY

_LIST_PACKAGES = """
import importlib.metadata, json
print(json.dumps({each.name: each.version for each in importlib.metadata.distributions()}))
"""
_IMPORT_THE_EXTRAS = """
import importlib.metadata, sys
for module, owners in importlib.metadata.packages_distributions().items():
    if module in sys.argv and module in owners:
        __import__(module)
"""
_FIND_UNCOMPILED = """
import importlib.util, os, pathlib
for source in pathlib.Path("/opt/treefold/lib").rglob("*.py"):
    if not os.path.exists(importlib.util.cache_from_source(source)):
        print(source)
"""


@pytest.fixture
def shell(machine, image):
    def run(script: str, *flags: str, input: str = "") -> str:
        options = ["--rm", "-i", "--network=none", "--read-only", "--entrypoint=sh", *flags]
        return machine.run("podman", "run", *options, image, "-ec", script, input=input)

    return run


def test_the_stand_in_for_the_base_has_the_base_s_python(shell):
    version = shell("python -c 'import sys; print(*sys.version_info[:2], sep=\".\")'").strip()
    assert BASE.endswith(f"/python:{version}-slim")


def test_every_format_s_extra_is_there_and_pinned_and_no_tool_is(shell):
    listed = json.loads(shell("python -", input=_LIST_PACKAGES))
    installed = {canonicalize_name(name): version for name, version in listed.items()}
    assert installed.pop("treefold") and not {"pip", "pytest", "hatchling"} & installed.keys()
    pins = map(Requirement, (REPOSITORY / "constraints.txt").read_text().splitlines())
    assert installed.items() <= {(pin.name, str(pin.specifier).removeprefix("==")) for pin in pins}

    extras = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    [tested] = (each.extras for each in map(Requirement, extras["test"]) if each.name == "treefold")
    names = {Requirement(line).name for extra in tested for line in extras[extra]}
    assert set(map(canonicalize_name, names)) <= installed.keys()
    shell(f"python - {' '.join(names)}", input=_IMPORT_THE_EXTRAS)


def test_nothing_is_left_to_compile(shell):
    assert shell("python -", input=_FIND_UNCOMPILED).split() == []


def test_the_command_runs_a_job_without_a_cluster(shell, clone):
    script = "treefold reduce /data/climate.nc --op max --axis time -o max.nc; ls"
    assert "max.nc" in shell(script, f"--volume={clone}/data:/data:ro").split()


def test_no_data_of_the_clone_reaches_the_image(shell):
    assert {"engine", "data", "Makefile"} & set(shell("ls /usr/src/treefold").split()) == {"engine"}


def test_the_driver_is_found_where_gke_mounts_it(shell):
    """Any library will do for the driver."""
    script = """
        cp /usr/lib/*/libz.so.1 /usr/local/nvidia/lib64/libcuda.so.1
        python -c 'import ctypes; print(ctypes.CDLL("libcuda.so.1"))'
    """
    assert "libcuda" in shell(script, "--tmpfs=/usr/local/nvidia/lib64:exec,mode=1777")
