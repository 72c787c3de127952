"""Five common climate indices, as one job, against xclim."""

import pytest

from tests.support import weather
from tests.support.weather import analyse, assert_agrees

YEARLY = {"groupby": {"by": "time", "freq": "YS"}}
STEPS = {
    "hot_days": {"of": "tas > 303.15", "op": "sum", **YEARLY},
    "dry_spell": {"of": "pr < 1", "op": "longest_run", **YEARLY},
    "five_days": {
        "of": "pr",
        "op": "sum",
        "window": {"size": {"time": 5}, "padding": "trailing"},
        "min_count": 5,
    },
    "wettest": {"of": "five_days", "op": "max", **YEARLY},
    "limit": {
        "of": "tas",
        "op": {"name": "quantile", "q": 0.9, "method": "median_unbiased"},
        "groupby": {"by": "time.dayofyear", "window": 5},
    },
    "warm_days": {"of": "tas > limit.sel(dayofyear=time.dayofyear)", "op": "sum", **YEARLY},
    "degree_days": {"of": "maximum(tas - 283.15, 0)", "op": "sum", **YEARLY},
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_they_agree_with_xclim(tmp_path):
    """Without leap days, whose percentiles xclim interpolates."""
    from xclim import (
        compute as xclim,  # It takes seconds, which only the process that runs this should spend.
    )
    from xclim.core.calendar import percentile_doy

    days = weather.daily("noleap")[["tas", "pr"]].astype("float64").isel(lat=[1])
    days["tas"][[0, 1, -2, -1]] = float("nan")  # xclim's window does not join the series' two ends.
    weather.store(days, tmp_path / "days.zarr")
    ours = analyse({"source": "days.zarr", "steps": STEPS}, tmp_path)
    tas, pr = days.tas.assign_attrs(units="K"), days.pr.assign_attrs(units="mm/d")
    theirs = {
        "hot_days": xclim.tx_days_above(tas, "303.15 K"),
        "dry_spell": xclim.maximum_consecutive_dry_days(pr, "1 mm/d"),
        "wettest": xclim.max_n_day_precipitation_amount(pr, window=5),
        "warm_days": xclim.tx90p(tas, percentile_doy(tas, window=5, per=90).squeeze("percentiles")),
        "degree_days": xclim.growing_degree_days(tas, "283.15 K"),
    }
    assert set(ours) == set(theirs)
    for name, values in theirs.items():
        assert_agrees(ours[name], values, rtol=1e-12, atol=0)
