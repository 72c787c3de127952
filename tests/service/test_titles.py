import pytest

from treefold_service.jobs.titles import LONGEST, title_of

T2M = {"uri": "era5.zarr", "variable": "t2m"}
ANOMALY = {
    "base": {"of": "tas", "op": "mean", "groupby": "time.month"},
    "departure": "tas - base.sel(month=time.month)",
}


@pytest.mark.parametrize(
    ("job", "title"),
    [
        ({"source": T2M, "op": ["mean", "std"], "axis": None}, "mean, std of t2m in era5.zarr"),
        (
            {"source": T2M, "op": {"name": "quantile", "q": 0.9}, "axis": ["lat", "lon"], "skipna": False},
            "quantile (q 0.9) of t2m in era5.zarr over lat, lon (skipna false)",
        ),
        (
            {
                "source": "a.nc",
                "of": "pr > 1",
                "op": "sum",
                "groupby": ["zone", {"by": "time", "freq": "YS"}],
            },
            "sum of pr > 1 in a.nc by zone, time (freq YS)",
        ),
        (
            {
                "source": "a.npy",
                "op": "max",
                "sel": {"time": {"start": "2001"}},
                "weights": {"coslat": "lat"},
            },
            "max of a.npy for time from 2001 weighted by cos(lat)",
        ),
        (
            {"source": {"job": "0123456789abcdef", "name": "std"}, "op": "max", "window": {"size": [5]}},
            "max of std of job 01234567 in windows of size 5",
        ),
        (
            {"source": "tas_*.nc", "steps": ANOMALY},
            "departure = tas - base.sel(month=time.month) in tas_*.nc; base = mean of tas by time.month",
        ),
        ({"source": {"data": [1, 2]}, "op": "sum"}, "sum of inline data... #abcdef"),
    ],
)
def test_a_title_says_what_was_asked(job, title):
    assert title_of(job, "abcdef0123") == title


def test_jobs_that_differ_only_in_what_a_title_leaves_out_are_told_apart(service):
    long = {"name": "sum", "as": "x" * 100}
    jobs = [
        {"source": {"data": data}, "op": [long, {**long, "as": "y" * 100}], "keepdims": keepdims}
        for data in ([1], [2])
        for keepdims in (True, False)
    ]
    titles = {service.submit(**job)["title"] for job in jobs}
    assert [len(title) for title in titles] == [LONGEST] * 4
