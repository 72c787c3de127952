"""Random chains of calls give the same on a lazy dataset as in xarray."""

import numpy as np
import pytest
import xarray as xr

from tests.support.chains import chain, run, weather

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::FutureWarning")

WEATHER = weather()


@pytest.fixture(scope="module")
def ds(client, root):
    encoding = {"tas": {"chunks": (20, 3, 4)}, "k": {"chunks": (7, 4, 6)}}
    WEATHER.to_zarr(root / "weather.zarr", consolidated=False, encoding=encoding)
    return client.open("weather.zarr")


def arrays(x):
    return {name: x[name] for name in x.data_vars} if hasattr(type(x), "data_vars") else {"": x}


def outline(x):
    return {key: (a.name, a.dims, a.shape, a.dtype, set(a.coords)) for key, a in arrays(x).items()}


@pytest.mark.parametrize("seed", range(50))
def test_a_chain_agrees_with_xarray(ds, requests, seed):
    lines, expected = chain(seed, WEATHER)
    print(*lines, sep="\n")
    lazy = run(lines, ds)
    assert outline(lazy) == outline(expected)
    assert ("POST", "/v1/jobs") not in requests
    result = lazy.compute()
    assert requests.count(("POST", "/v1/jobs")) == 1
    assert type(result) is type(expected)
    assert outline(result) == outline(expected)
    for name, labels in expected.coords.items():
        # xarray's arithmetic with groups repeats some coordinates along further dimensions.
        assert result[name].variable.broadcast_equals(labels.variable), name
    for ours, theirs in zip(arrays(result).values(), arrays(expected).values(), strict=True):
        if theirs.dtype.kind == "M":
            np.testing.assert_array_equal(ours, theirs)
        else:
            tolerance = 2e-5 if "pr" in "".join(lines) or "32" in "".join(lines) else 1e-7
            xr.testing.assert_allclose(ours.variable, theirs.variable, rtol=tolerance, atol=tolerance)
