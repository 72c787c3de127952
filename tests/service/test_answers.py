"""Known answers, and the manual's examples, through a real service."""

import csv
import json
import runpy
from fractions import Fraction

import numpy as np
import pytest

import treefold
from tests.support import oracle
from tests.support.docs import examples
from tests.support.paths import SHARED_DATA
from tests.support.stores import chunked

CASES_FILE, NIST = SHARED_DATA.parent / "cases.py", SHARED_DATA / "nist"
TABLES = runpy.run_path(str(CASES_FILE)) if CASES_FILE.exists() else {}
CASES = [case for name in ("AXES", "WINDOWS", "QUESTIONS") for case in TABLES.get(name, ())]
NOW_MISSING = {"a row with no valid value": [1, np.nan, 2]}
"""The table has -1 for the position of nothing."""
REDUCERS = {
    op["name"]: op for example in examples("docs/reducers.md", "json") for op in [json.loads(example.code)]
}


@pytest.mark.skipif(not CASES, reason=f"{CASES_FILE} is absent")
@pytest.mark.parametrize("case", CASES, ids=[case[0] for case in CASES])
def test_jobs_that_other_tools_get_wrong(client, root, case):
    name, values, chunkings, job, expected, tolerance = case
    for chunks in chunkings:
        source = values if chunks is None else chunked(root, values, chunks)
        if isinstance(expected, str):
            with pytest.raises(treefold.TreefoldError) as refusal:
                client.reduce(source, **job)
            assert refusal.value.code == expected
        elif name in NOW_MISSING:
            np.testing.assert_array_equal(
                client.reduce(source, **job).to_xarray()[job["op"]], NOW_MISSING[name]
            )
        elif (got := np.asarray(client.reduce(source, **job))).dtype.kind == "m":
            assert got == expected
        else:
            np.testing.assert_allclose(
                got.astype("float64"), np.array(expected, "float64"), tolerance, strict=True
            )


@pytest.mark.skipif(not NIST.is_dir(), reason=f"{NIST} is absent")
def test_nist_univariate_sets(client, root):
    for certified in csv.DictReader((NIST / "certified.csv").read_text().splitlines()):
        text = (NIST / f"{certified['name']}.dat").read_text()
        values = np.array(text.rpartition("---")[2].split(), "float64")
        assert len(values) == int(certified["n"])
        got = client.reduce(chunked(root, values, (37,)), ["mean", {"name": "std", "ddof": 1}])
        assert got["mean"] == oracle.total(values.tolist(), values.dtype, len(values))
        oracle.assert_near(got["std"], oracle.root(oracle.variance(values.tolist(), ddof=1)), values.dtype)
        # Rounding the inputs to float64 leaves the certified deviation only some eight digits.
        assert got["mean"] == pytest.approx(float(certified["mean"]), rel=1e-15)
        assert got["std"] == pytest.approx(float(certified["sample_sd_ddof1"]), rel=1e-8)


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_kahan(client, root, dtype):
    values = (np.full(200_000, 0.1) * (1 + 2j if dtype == "complex64" else 1)).astype(dtype)
    got = client.reduce(
        chunked(root, np.stack([values] * 20, axis=1), (50_000, 20)), REDUCERS["kahan"], axis=0
    )["kahan"]
    assert got.dtype == dtype
    np.testing.assert_allclose(got, values[0].item() * len(values), rtol=2e-7)


def test_peak(client, root):
    values = np.array([[1, np.nan, 7, 2], [7, 0, 7, 3]], "float32")
    got = client.reduce(chunked(root, values, (2, 1)), REDUCERS["peak"])
    assert (got["value"], got["at"]) == (7, 2)
    assert client.reduce(values, REDUCERS["peak"], window={"size": [1, 2]})["at"].tolist() == [
        [0, 1, 0],
        [0, 1, 0],
    ]


def test_welford(client, root):
    values = np.random.default_rng(0).integers(0, 1000, 5000, "int16")
    got = client.reduce(chunked(root, values, (700,)), REDUCERS["welford"])
    assert got["average"] == pytest.approx(float(Fraction(int(values.sum()), 5000)), rel=1e-13)
    assert got["variance"] == pytest.approx(values.var(ddof=1), rel=1e-13)


def test_online_softmax_over_operands_of_different_dtypes_and_chunks(client, root):
    random = np.random.default_rng(0)
    scores, values = random.normal(900, 3, (4, 500)), random.normal(size=(4, 500))
    weights = np.exp(scores.astype("float32").astype("float64") - 900)
    sources = [chunked(root, scores.astype("float32"), (4, 64)), chunked(root, values, (1, 300))]
    got = client.reduce(sources, REDUCERS["attention"], axis=1)["attention"]
    np.testing.assert_allclose(got, np.average(values, 1, weights), atol=1e-5)


def test_count_over_a_threshold(client):
    got = client.reduce(
        np.array([300.0, 304, 310, 290]), REDUCERS["hot_days"], groupby=np.array([0, 0, 1, 1])
    )
    assert got["hot_days"].tolist() == [1, 1]


def test_drawdown(client, root):
    walk = np.random.default_rng(0).normal(size=5000).cumsum()
    got = client.reduce(chunked(root, walk, (700,)), REDUCERS["drawdown"])["drawdown"]
    assert got == (np.maximum.accumulate(walk) - walk).max()


def test_the_manuals_jobs(service):
    jobs = [
        json.loads(example.code)
        for page in ("jobs", "windows")
        for example in examples(f"docs/{page}.md", "json")
    ]
    first, rolling, pooled, running = (service.submit(wait=60, **job)["outputs"] for job in jobs)
    assert (first["mean"]["values"], first["spread"]["values"][2]) == ([2.5, 3.5, 6], "NaN")
    assert rolling["mean"]["values"] == ["NaN", "NaN", 3, 4, 6]
    assert pooled["max"]["values"] == [[8, 6]]
    assert (running["sum"]["values"], running["last"]["values"]) == ([1, 1, 7, 4, 12], [1, 1, 6, 4, 8])


def test_the_accuracy_example():
    (example,) = examples("docs/accuracy.md", "python")
    assert example.run({}) == 1
