"""Real containers, on a machine of their own. `make test-containers` fetches what they need and runs them."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from tests.containers.machine import Machine
from tests.containers.podman import remove_containers, start_podman
from tests.deploy.tools import REPOSITORY, run


@pytest.fixture(scope="module")
def machine(tmp_path_factory) -> Iterator[Machine]:
    """The tests' own sockets are on it too."""
    machine = Machine(tmp_path_factory.mktemp("machine"))
    try:
        start_podman(machine)
        with machine.visited():
            yield machine
        remove_containers(machine)
        machine.run("podman", "image", "prune", "--force")
    finally:
        machine.close()
        shutil.rmtree(machine.folder / "var/lib")


@pytest.fixture(scope="module")
def clone(tmp_path_factory) -> Path:
    """The repository without the developer's settings. Its `data` has three years of days in `climate.nc`."""
    folder = tmp_path_factory.mktemp("clone")
    files = [path for path in REPOSITORY.iterdir() if path.is_file() and not path.match("*.override.yml")]
    folders = [REPOSITORY / name for name in ("client", "deploy", "engine", "service", "workers")]
    run("cp", "-r", *(path for path in files if path.name != ".env"), *folders, folder)
    (folder / "data").mkdir()
    days = pd.date_range("2001", "2003-12-31")
    values = np.random.default_rng(7).normal(288, 10, size=(len(days), 6, 8))
    climate = xr.Dataset({"t2m": (("time", "lat", "lon"), values)}, {"time": days})
    climate.to_netcdf(folder / "data/climate.nc", engine="h5netcdf")
    return folder


@pytest.fixture(scope="module")
def image(machine, clone) -> str:
    name = "localhost/treefold:tested"
    machine.run("podman", "build", "-f", "deploy/Dockerfile", "-t", name, ".", cwd=clone)
    return name
