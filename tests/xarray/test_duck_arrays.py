"""xarray's own tests of duck arrays, which check that each call keeps the array's type."""

import numpy as np
import pytest
import xarray as xr
from xarray.tests import test_duck_array_wrapping as theirs

pytestmark = pytest.mark.filterwarnings("ignore")
xr.set_options(warn_for_unclosed_files=False)  # Importing xarray's tests turns it on.

FALL_BACK = {"test_argsort", "test_searchsorted"}


@pytest.fixture(autouse=True)
def on_lazy_arrays(request, client, jobs):
    def constructor(values):
        return client.open(xr.DataArray(values).to_dataset(name="v")).v.data

    test = request.instance
    test.constructor, test.Array = constructor, type(constructor([0.0]))
    test.namespace = "treefold"
    if request.node.originalname in FALL_BACK:
        test.Array = np.ndarray | np.generic
    test.x = test.x1 = test.get_test_dataarray()
    test.x2 = test.x1.assign_coords(x=np.arange(2, 7))
    yield
    assert not jobs or request.node.originalname in {*FALL_BACK, "test_dropna"}  # Its shape needs values.


def without_their_arrays(tests):
    """A subclass would inherit the mark that runs each test on Dask, JAX and the rest."""
    methods = {name: each for name, each in vars(tests).items() if name.startswith("test_")}
    return type(tests.__name__, (theirs._BaseTest,), methods)


TestTopLevelMethods = without_their_arrays(theirs.TestTopLevelMethods)
TestDataArrayMethods = without_their_arrays(theirs.TestDataArrayMethods)
