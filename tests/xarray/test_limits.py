"""Nothing large is downloaded by surprise, and a bad graph is refused with its cause."""

import copy
import random

import numpy as np
import pytest
import xarray as xr

import treefold
from tests.support.against_xarray import IS_WIDE
from treefold_engine.job.graph import MAX_DEPTH, MAX_NODES


@pytest.fixture
def limited(client, ds, monkeypatch):
    monkeypatch.setattr(client, "download_limit", 1000)
    return ds


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda x: x.rank("time"), "rank"),
        (lambda x: np.fft.rfft(x.data), "rfft"),
        (lambda x: xr.apply_ufunc(np.sort, x), "sort"),
        (lambda x: x.interpolate_na("time", method="cubic"), "interpolate_na"),
        (lambda x: x.where(x > 0, drop=True).argsort(), "argsort"),
        (lambda x: np.array(x).sum(), r"np\.array\(x\)"),
    ],
)
def test_a_large_download_is_refused_by_the_name_of_its_call(limited, call, name):
    with pytest.raises(treefold.TreefoldError, match=f"{name}.*download_limit.*reduce first") as caught:
        call(limited.tas)
    assert caught.value.code == "too_large"


def test_values_that_are_asked_for_and_small_inputs_are_not_limited(limited, real):
    np.testing.assert_array_equal(limited.tas.values, real.tas)
    xr.testing.assert_identical(limited.k.compute(), real.k)
    xr.testing.assert_identical(limited.k.sum("time").argsort(), real.k.sum("time").argsort())


def chain_of(length, ds):
    graph = ds.land.treefold.to_job()["graph"]
    first = len(graph["nodes"])
    links = [{"kind": "map", "function": "sin", "args": [max(n - 1, 0)]} for n in range(first, length)]
    return graph | {"nodes": graph["nodes"] + links}


@pytest.mark.parametrize(("length", "cause"), [(MAX_DEPTH + 9, "deep"), (MAX_NODES + 1, "nodes; the limit")])
def test_a_graph_past_a_limit_is_refused(service, ds, length, cause):
    problem = service.http.post("/v1/jobs", json={"graph": chain_of(length, ds)}).json()
    assert problem["code"] == "too_large" and cause in problem["detail"] and "persist" in problem["detail"]


def places(value):
    """Each container within it, with each of its keys."""
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def damaged(graph, rng):
    graph = copy.deepcopy(graph)
    for _ in range(rng.choice([1, 1, 2])):
        holder, key = rng.choice(list(places([graph["nodes"], graph["outputs"], graph.get("coords", {})])))
        old = holder[key]
        if isinstance(old, int):
            holder[key] = rng.choice([0, 1, 2, 3, old + 1, old - 1, 2 * old, 31, 2**31, 2**62, not old])
        elif isinstance(old, str):
            words = "sum mean quantile where add less bool int8 complex64 U3 M8[s] key take concat lat"
            holder[key] = rng.choice(words.split())
        elif isinstance(old, list):
            holder[key] = rng.choice([[], old[1:], old[::-1], old + old[-1:]])
        else:
            del holder[key]
    return graph


def test_a_damaged_graph_runs_or_is_refused(service, ds):
    months = ds.tas.groupby("time.month")
    values = [
        (months - months.mean()).weighted(ds.land).std("lon"),
        xr.concat([ds.k[:9], ds.k[20:]], "time").pad(lon=1).rolling(time=3).max().cumsum("lat"),
        ds.pr.isel(time=ds.k.argmax("time")).stack(cell=["lat", "lon"]).quantile([0.1, 0.5]),
    ]
    graphs = [each.treefold.to_job()["graph"] for each in values]
    outcomes = set()
    for seed in range(3000 if IS_WIDE else 150):
        graph = damaged(graphs[seed % len(graphs)], random.Random(seed))
        answer = service.http.post("/v1/plans", json={"graph": graph})
        assert answer.status_code < 500, (seed, answer.text)
        outcomes.add(answer.is_success)
        if answer.is_success and (IS_WIDE or seed % 5 == 0) and answer.json()["bytes_read"] < 10**6:
            job = service.submit(wait=20, graph=graph)
            assert (job.get("error") or {}).get("code") != "internal", (seed, job["error"])
    assert outcomes == {True, False}
