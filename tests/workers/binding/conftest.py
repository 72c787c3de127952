import pytest
import xarray as xr


@pytest.fixture(autouse=True)
def _plain_xarray():
    """Its accelerators take longer to compile than these tests take to run."""
    with xr.set_options(use_flox=False, use_numbagg=False, use_bottleneck=False):
        yield
