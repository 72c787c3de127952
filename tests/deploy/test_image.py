"""The Dockerfile's steps, carried out in a new folder. That downloads every dependency, so it is on request:

IMAGE_PYTHON=python3.13 pytest tests/deploy/test_image.py
"""

import json
import os
import re
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.deploy import dockerfile
from tests.deploy.tools import REPOSITORY, run

_SERVE_THE_CONSOLE = """
import treefold, urllib.request
with treefold.local() as client:
    print(urllib.request.urlopen(client.url).read().decode())
"""
_LIST_PACKAGES = """
import importlib.metadata, json
print(json.dumps({each.name: each.version for each in importlib.metadata.distributions()}))
"""


def test_the_build_context_has_what_the_wheel_is_made_of(tmp_path):
    context = dockerfile.copy_context(tmp_path / "context")
    project = tomllib.loads((context / "pyproject.toml").read_text())
    for needed in (
        *project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"],
        "README.md",
        "LICENSE",
    ):
        assert (context / needed).exists()
    assert not list(context.rglob("*.pyc"))


@pytest.fixture(scope="module")
def image(tmp_path_factory) -> tuple[Path, dict[str, str]]:
    python = os.environ.get("IMAGE_PYTHON") or pytest.skip("slow: set IMAGE_PYTHON to the image's Python")
    [base] = {stage.base for stage in dockerfile.stages()}
    wanted = re.fullmatch(r"python:([\d.]+)-slim", base)[1]
    assert run(python, "--version").startswith(f"Python {wanted}."), f"IMAGE_PYTHON must be a Python {wanted}"
    folder = tmp_path_factory.mktemp("image")
    env = dockerfile.build(folder, python, EXTRA=os.environ.get("IMAGE_EXTRA", ""))
    return folder / "root", env | {"HOME": str(folder / "root/tmp")}


def test_the_image_runs_a_job_and_serves_the_console_without_compiling_anything(image, data, exact_sum):
    root, env = image
    installed = root / "opt/treefold"
    before = {path: path.stat().st_mtime_ns for path in installed.rglob("*")}
    command = [*dockerfile.stages()[-1].entrypoint, "reduce", data / "values.npy", "--op=sum"]
    for name in ("sum.json", "sum.nc", "sum.zarr"):
        run(*command, "-o", data / name, env=env, cwd=root / "tmp")
    assert repr(exact_sum) in (data / "sum.json").read_text()
    run(
        "python",
        "-c",
        "import eccodes, fastparquet, icechunk, imagecodecs, rasterio, tifffile",
        env=env,
        cwd=root / "tmp",
    )
    run(*command[:1], "demo", env=env, cwd=root / "tmp")
    assert "<title>Treefold" in run("python", "-c", _SERVE_THE_CONSOLE, env=env, cwd=root / "tmp")
    assert {path: path.stat().st_mtime_ns for path in installed.rglob("*")} == before


def test_every_package_in_the_image_is_pinned_and_none_is_a_tool(image):
    root, env = image
    listed = json.loads(run("python", "-c", _LIST_PACKAGES, env=env, cwd=root / "tmp"))
    installed = {(canonicalize_name(name), version) for name, version in listed.items() if name != "treefold"}
    pins = map(Requirement, (REPOSITORY / "constraints.txt").read_text().splitlines())
    assert installed <= {(pin.name, str(pin.specifier).removeprefix("==")) for pin in pins}
    assert "treefold" in listed and not {"pip", "pytest", "hatchling"} & listed.keys()
