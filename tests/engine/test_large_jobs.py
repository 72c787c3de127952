"""Jobs whose chunks are large or whose tiles are many, under settings that are small instead."""

import inspect
import json
import math
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from zarr.codecs import BloscCodec, GzipCodec, ZstdCodec

from tests.support.direct import execute, run
from tests.support.synthetic import plan_for
from treefold_engine.chunking import AxisChunks, Cuts, Stretch, box_of
from treefold_engine.errors import TreefoldError
from treefold_engine.job import parse_job
from treefold_engine.logical.nodes import Read
from treefold_engine.planning import alike, tuning
from treefold_engine.settings import GIB, Limits, PlanSettings
from treefold_service.cluster import remote
from treefold_workers import results
from treefold_workers.formats.layouts.cursors import SlabCodec
from treefold_workers.storage import Access
from treefold_workers.tasks import prepare

DIMS, SHAPE = ("time", "level", "lat", "lon"), (24, 16, 12, 25)
SMALL = {"task_memory": 2**17, "leaf_bytes": 1200}
"""A chunk takes a seventh of the memory, and the states of its cells all of it."""
ANOMALIES = {
    "steps": {f"{x}bar": {"of": x, "op": "mean", "axis": "time"} for x in "uv"}
    | {"flux": {"of": "(u - ubar) * (v - vbar)", "op": "mean", "axis": "time"}}
}
CODECS = {
    "none": None,
    "blosc": BloscCodec(cname="lz4", shuffle="shuffle", blocksize=1000),
    "gzip": GzipCodec(level=1),
    "zstd": ZstdCodec(level=1, checksum=True),
}


@pytest.fixture(autouse=True)
def small_cursors(monkeypatch):
    monkeypatch.setattr(SlabCodec, "cursor_bytes", lambda codec, remote: 8000 if codec.window else 0)
    monkeypatch.setattr(tuning, "WORTH_STAGING", math.inf)  # So few steps are quicker staged.


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(0)
    values = {name: (DIMS, random.normal(size=SHAPE).round(1).astype("float32")) for name in "uv"}
    return xr.Dataset(values, {"time": pd.date_range("2001-01-01", periods=SHAPE[0], freq="2D")})


def write(data, path, codec):
    encoding = {name: {"chunks": (1, *SHAPE[1:]), "compressors": CODECS[codec]} for name in data}
    data.to_zarr(path, encoding=encoding, consolidated=False)


@pytest.fixture(scope="module")
def stores(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("large-chunks")
    for codec in CODECS:
        write(data, folder / f"{codec}.zarr", codec)
    return folder


def kinds_of(plan):
    return {task.kind for wave in plan.outline.waves for task in wave}


@pytest.mark.parametrize("codec", CODECS)
def test_a_mean_of_large_chunks_is_one_reading_within_memory(codec, stores, data, tmp_path):
    job = {"source": f"{codec}.zarr", "of": "u", "op": "mean", "axis": "time"}
    prepared = prepare(parse_job(job), Access((str(stores),)), PlanSettings(**SMALL))
    plan = prepared.plan
    reports = [report for stage in execute(prepared, f"{tmp_path}/result.zarr") for report in stage]
    assert kinds_of(plan) & {"compute", "spill"} == ({"spill"} if codec in ("gzip", "zstd") else set())
    assert sum(each.bytes_read for each in reports) - plan.bytes_written == data.u.nbytes
    assert max(each.peak_memory for each in reports) <= plan.task_memory <= SMALL["task_memory"]
    exact = data.u.astype("float64").mean("time").astype("float32")
    np.testing.assert_array_equal(xr.open_zarr(tmp_path / "result.zarr")["mean"], exact)


@pytest.mark.parametrize("codec", ["blosc", "gzip"])
@pytest.mark.parametrize(
    "job",
    [
        {"of": "u * v", "op": ["mean", "argmax", "last"], "axis": "time"},
        {"of": "u", "op": ["mean", "std"], "groupby": "time.month", "isel": {"level": {"start": 1}}},
        {"of": "u", "op": "std", "axis": "time", "isel": {"lat": {"step": -1}, "lon": {"start": 3}}},
        {"of": "u", "op": "std", "axis": "time", "isel": {"level": {"step": -1}}},
        {"of": "u.diff('time')", "op": "mean", "axis": "time"},
        {"of": "where(u > 1, 1e30, where(u < -1, -1e30, u * 1e-30)) + u", "op": "sum", "axis": "time"},
        {
            "steps": {
                "zonal": {"of": "u", "op": "mean", "axis": "lon"},
                "flux": {"of": "(u - zonal) * v", "op": "mean", "axis": ["time", "lon"]},
            }
        },
        ANOMALIES,
    ],
    ids=["in order", "groups", "a part", "backwards", "shifted", "in doubt", "nested", "anomalies"],
)
def test_slabs_give_the_values_of_whole_chunks(job, codec, stores):
    job = job | {"source": f"{codec}.zarr"}
    whole, small = run(job, stores), run(job, stores, **SMALL)
    for name, values in whole.values.items():
        np.testing.assert_array_equal(small[name], values)


@pytest.mark.parametrize(("codec", "steps"), [("zstd", 24), ("blosc", 2)])
def test_slabs_and_their_states_may_lie_in_a_bucket(codec, steps, data, s3, tmp_path):
    write(data[["u"]].isel(time=slice(steps)), tmp_path / "x.zarr", codec)
    bucket = s3.new_bucket()
    s3.upload(tmp_path / "x.zarr", f"{bucket}/x.zarr")
    job = parse_job({"source": "x.zarr", "of": "u", "op": "mean", "axis": "time"})
    prepared = prepare(job, Access((bucket,)), PlanSettings(**SMALL))
    assert all(each.is_in_slabs for each in prepared.plan.passes[0].reading.stored.values())
    assert ("spill" in kinds_of(prepared.plan)) == (codec == "zstd")
    execute(prepared, f"{bucket}/result.zarr")
    found = results.read_box(f"{bucket}/result.zarr", prepared.plan.outputs[0], box_of(SHAPE[1:]))
    np.testing.assert_array_equal(found, data.u[:steps].astype("float64").mean("time").astype("float32"))


def test_a_flux_of_anomalies_reads_large_chunks_twice(stores, data):
    job = parse_job(ANOMALIES | {"source": "zstd.zarr"})
    passes = prepare(job, Access((str(stores),)), PlanSettings(**SMALL)).plan.passes
    read = sum(size for each in passes for node, size in each.reads.items() if isinstance(node, Read))
    assert read == 2 * (data.u.nbytes + data.v.nbytes)


@pytest.mark.parametrize("codec", CODECS)
def test_slabs_notice_an_absent_chunk_and_a_damaged_one(codec, data, tmp_path):
    write(data[["u"]].isel(time=slice(9)), tmp_path / "x.zarr", codec)
    job = {"source": "x.zarr", "of": "u", "op": "mean", "axis": "time", "isel": {"level": {"stop": 7}}}
    (tmp_path / "x.zarr/u/c/0/0/0/0").unlink()
    outcome = run(job, tmp_path, **SMALL)
    assert all(each.is_in_slabs for each in outcome.plan.passes[0].reading.stored.values())
    assert outcome.warnings[0].startswith("1 absent chunk")
    np.testing.assert_allclose(outcome.only, data.u[1:9, :7].mean("time"), atol=1e-6)
    chunk = tmp_path / "x.zarr/u/c/1/0/0/0"
    chunk.write_bytes(chunk.read_bytes()[:-2])
    with pytest.raises(TreefoldError, match="c/1/0/0/0 is truncated or corrupt"):
        run(job, tmp_path, **SMALL)


@pytest.mark.parametrize(
    "job",
    [
        {"of": "u", "op": ["var", "sum"], "axis": "level"},
        {"of": "u", "op": "median", "axis": "level"},
        {"of": "u > 0", "op": ["max", "argmax", "sum"], "where": "u > 0", "axis": "level"},
        {"of": "u", "op": "max", "window": {"size": {"lon": 3}}},
    ],
    ids=str,
)
def test_tiles_past_the_limit_run_in_series_with_the_same_bits(job, stores):
    job = job | {"source": "none.zarr"}
    apart, together = run(job, stores), run(job, stores, task_memory=2**17, limits=Limits(max_tasks=4))
    assert "series" in kinds_of(together.plan) and together.plan.tasks <= 4 < together.plan.tiles
    for name, values in apart.values.items():
        assert together[name].tobytes() == values.tobytes()


@pytest.mark.parametrize("op", ["mean", "median"])
def test_variables_that_are_alike_get_the_plans_that_they_would_alone(op, stores, monkeypatch):
    job = {"source": "gzip.zarr", "steps": {f"{x}2": {"of": x, "op": op, "axis": "time"} for x in "uv"}}
    shared = run(job, stores, **SMALL)
    assert shared.plan.passes[-1].whereabouts is shared.plan.passes[-2].whereabouts
    monkeypatch.setattr(alike, "_likeness", lambda *_: object())
    alone = run(job, stores, **SMALL)
    assert shared.plan.summary() == alone.plan.summary()
    assert all(np.array_equal(shared[name], alone[name]) for name in ("u2", "v2"))


def test_a_hundred_terabytes_of_quantiles_stay_within_the_limits():
    plan = plan_for((2000, 110_000, 110_000), (1, 2048, 2048), op="median", axis="time")
    assert 1000 < plan.tasks <= 50_000 and plan.task_memory <= GIB


@pytest.mark.parametrize("link", [{"op": "mean"}, {"op": "mean", "axis": "lon"}, {}], ids=str)
def test_a_chain_of_steps_may_be_longer_than_the_stack(link, stores):
    steps = {f"s{n}": {"of": f"u - s{n - 1}" if n else "u"} | link for n in range(120)}
    steps["last"] = {"of": "s119", "op": "sum"}
    request = json.dumps({"source": "none.zarr", "steps": steps, "refreshable": True})
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(len(inspect.stack(0)) + 300)
    try:
        preparation = remote.prepare(request, Access((str(stores),)), PlanSettings(), {})
    finally:
        sys.setrecursionlimit(limit)
    assert "last" in preparation.summary["outputs"]


@given(st.data())
def test_cuts_are_found_without_listing_them(drawn):
    stretches = st.builds(Stretch, st.builds(range, st.integers(0, 5), st.integers(5, 30)), st.integers(1, 6))
    chunks = AxisChunks(tuple(drawn.draw(st.lists(stretches, min_size=1, max_size=4))))
    ends = sorted(drawn.draw(st.lists(st.integers(0, chunks.seams[-1]), min_size=4, max_size=4)))
    spans, count = [range(*ends[:2]), range(*ends[2:])], drawn.draw(st.integers(1, 4))
    listed = [piece for span in spans for part in chunks.by_file(span) for piece in chunks.cut(part, count)]
    cuts = Cuts(chunks, spans, count, by_file=True)
    assert list(cuts) == cuts[:] == listed
