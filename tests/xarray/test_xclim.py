"""xclim's indicators of temperature and precipitation give xclim's answer, and most are one job."""

import numpy as np
import pytest
import xarray as xr

import treefold
from tests.support.against_xarray import IS_WIDE, assert_alike

pytestmark = pytest.mark.filterwarnings("ignore")

SAMPLE = ("tx90p", "growing_season_length", "dry_spell_frequency")


def station_days():
    rng = np.random.default_rng(5)
    time = xr.date_range("2000", "2002-12-31")
    coords = {"time": time, "lat": ("lat", [-35.0, 48, 62], {"units": "degrees_north"})}
    season = np.cos(2 * np.pi * np.arange(time.size) / 365.25)[:, None] * [-6, 17, 22]
    tas = [293, 285, 276] - season + rng.normal(0, 4, season.shape)
    tas[400, 0] = np.nan
    rain = rng.gamma(0.5, 9, tas.shape) * (rng.random(tas.shape) < 0.5) / 86400

    def daily(values, name, units, method):
        attrs = {"standard_name": name, "units": units, "cell_methods": f"time: {method} within days"}
        return ("time", "lat"), values, attrs

    return xr.Dataset(
        {
            "tas": daily(tas, "air_temperature", "K", "mean"),
            "tasmin": daily(tas - rng.uniform(2, 7, tas.shape), "air_temperature", "K", "minimum"),
            "tasmax": daily(tas + rng.uniform(2, 9, tas.shape), "air_temperature", "K", "maximum"),
            "pr": daily(rain, "precipitation_flux", "kg m-2 s-1", "mean"),
        },
        coords,
    )


def inputs_of(indicator, data):
    """None if it needs other variables."""
    from xclim.core.calendar import percentile_doy

    inputs = {}
    for name, parameter in indicator.parameters.items():
        if name in data.variables and parameter.kind.name in ("VARIABLE", "OPTIONAL_VARIABLE"):
            inputs[name] = data[name]
        elif name.removesuffix("_per") in data:
            inputs[name] = percentile_doy(data[name.removesuffix("_per")], per=80).squeeze("percentiles")
        elif parameter.kind.name == "VARIABLE":
            return None
    return inputs if set(inputs) - {"lat"} else None


@pytest.mark.parametrize("is_small", [True, False], ids=["a few cells", "as on a large grid"])
def test_the_atmospheric_indicators(client, root, jobs, is_small):
    """xclim finds runs in another way once there are 9,000 cells."""
    import xclim  # It takes seconds, which only the process that runs this should spend.

    real = station_days()
    real.to_netcdf(path := root / f"station-days-{is_small}.nc")
    ds = client.open(path)
    counts, options = {}, {"run_length_ufunc": is_small and "auto"}
    for name in xclim.atmos.__all__ if IS_WIDE else SAMPLE:
        indicator = getattr(xclim.atmos, name)
        try:
            with xclim.set_options(**options):
                expected = indicator(**inputs_of(indicator, real))
        except Exception:  # It takes other variables, or has an argument without a default.
            continue
        jobs.clear()
        print(name)
        with xclim.set_options(**options):
            found = indicator(**inputs_of(indicator, ds))
        pairs = [each if isinstance(each, tuple) else (each,) for each in (found, expected)]
        for ours, theirs in zip(treefold.compute(*pairs[0]), pairs[1], strict=True):
            assert_alike(ours, theirs, 1e-6, dtypes=is_small)
        counts[name] = len(jobs)
    several = {name: count for name, count in counts.items() if count != 1}
    print(len(counts), "indicators, of which these take several jobs:", several)
    assert len(counts) >= (90 if IS_WIDE else len(SAMPLE))
    assert len(several) <= len(counts) / 5, several
