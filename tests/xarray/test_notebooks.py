"""Whole programs give xarray's answer when only the line that opens their files changes."""

import inspect

import pytest
import xarray as xr

from tests.support.against_xarray import assert_alike
from tests.xarray.notebooks import PROGRAMS, write_files

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def folder(root):
    (root / "notebooks").mkdir()
    write_files(root / "notebooks")
    return root / "notebooks"


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.__name__)
def test_a_program(program, client, folder, jobs):
    def results(open_):
        with xr.set_options(use_bottleneck="fill(" in inspect.getsource(program)):  # NumPy has no ffill.
            found = program(lambda name: open_(folder / name))
        return [each.compute() for each in (found if isinstance(found, tuple) else [found])]

    for ours, theirs in zip(results(client.open), results(xr.load_dataset), strict=True):
        assert_alike(ours, theirs, 2e-4)
    assert jobs
