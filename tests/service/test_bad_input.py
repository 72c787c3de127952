"""Bad requests get a problem that names the cause, and the service stays up."""

import json

import httpx
import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.service.rig import SMALL, npy, refusal, values
from tests.support.servers import eventually
from treefold_engine.json_text import _depth
from treefold_service.api.bodies import encode

JOB = json.dumps({"source": SMALL, "op": {"name": "sum", "as": "größe"}}, ensure_ascii=False, indent=1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_job_file_is_read_as_people_save_it(team, encoding):
    job = team.http.post("/v1/jobs?wait=60", content=JOB.replace("\n", "\r\n").encode(encoding)).json()
    assert job["outputs"]["größe"]["values"] == 10


@pytest.mark.parametrize(
    ("body", "status", "code", "words"),
    [
        (b"", 422, "invalid_request", "not valid JSON"),
        (b'{"source": "a",\n "op"}', 422, "invalid_request", "line 2, column 6"),
        (b"[1]", 422, "invalid_request", "JSON object"),
        (b'{"source": "a", "op": "sum", "op": "max"}', 422, "invalid_request", "'op' appears twice"),
        (JOB.encode("latin-1"), 422, "invalid_request", "UTF-8"),
        (b'{"source": "\\ud800", "op": "sum"}', 422, "invalid_request", "Unicode"),
        (b'{"source": "a", "op": "sum", "axis": %s}' % (b"9" * 5000), 422, "invalid_request", "digits"),
        (b"[" * 50_000, 413, "too_large", "limit is 48"),
        (b" " * 200_000, 413, "too_large", "100 KiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_body_is_refused(team, body, status, code, words):
    assert words in refusal(team.http.post("/v1/jobs", content=body), status, code)


def test_a_body_of_unknown_length_is_bounded_too(team):
    refusal(team.http.post("/v1/plans", content=iter([b" " * 60_000] * 3)), 413, "too_large")


@pytest.mark.parametrize(
    ("fields", "code", "field", "words"),
    [
        ({"axis": 2}, "invalid_request", "axis", "2"),
        ({"axes": 0}, "invalid_request", None, "'axis'"),
        ({"op": "summ"}, "invalid_request", "op", "sum"),
        ({"source": "absent.npy"}, "unreadable_source", "source", "absent.npy"),
        ({"device": "gpu"}, "invalid_request", "device", "treefold worker --gpu"),
    ],
)
def test_what_metadata_reveals_is_refused_at_submission(team, fields, code, field, words):
    if "device" in fields and any(worker["gpu"] for worker in team.workers()):
        pytest.skip("this machine has a GPU")
    response = team.http.post("/v1/jobs", json={"source": SMALL, "op": "sum"} | fields)
    assert words in refusal(response, 422, code)
    assert (response.json().get("field") or "").startswith(field or "")


def test_a_plan_of_too_many_tasks_is_refused(team, rig):
    zarr.create_array(rig.root / "vast.zarr", shape=(2, 2**34), chunks=(2, 2**16), dtype="float64")
    job = {"source": "vast.zarr", "op": "sum", "axis": 0, "refreshable": True}  # Other jobs' tasks grow.
    response = team.http.post("/v1/jobs", json=job)
    assert "500" in refusal(response, 413, "too_large")


@pytest.mark.parametrize(
    ("body", "status", "code", "words"),
    [
        (b"", 422, "unreadable_source", "not a .npy"),
        (b"\x93NUMPY\x01\x00\x04\x00{'a'", 422, "unreadable_source", "not a .npy"),
        (npy(np.arange(10))[:-1], 422, "unreadable_source", "only 207"),
        (npy(np.arange(10)) + b"x", 422, "unreadable_source", "more"),
        (npy(np.zeros(300_000))[:-1], 422, "unreadable_source", "only"),
        (npy(np.array([{}])), 422, "unreadable_source", "object"),
        (npy(np.zeros(600_000)), 413, "too_large", "4 MiB"),
        (npy(np.zeros(600_000))[:200], 413, "too_large", "4 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_upload_is_refused_and_leaves_nothing(team, body, status, code, words):
    before = set(team.state.glob("storage/uploads/*"))
    assert words in refusal(team.http.post("/v1/uploads", content=body), status, code)
    assert set(team.state.glob("storage/uploads/*")) <= before


def test_an_upload_that_breaks_off_leaves_nothing(team):
    def drafts():
        return list(team.state.glob("storage/uploads/.*"))

    def body():
        yield npy(np.zeros(400_000))[: 2 * 2**20]
        eventually(drafts)
        raise InterruptedError

    with pytest.raises((InterruptedError, httpx.TransportError)):
        team.as_caller(team.token).post("/v1/uploads", content=body())
    eventually(lambda: not drafts())


def test_wrong_routes_and_parameters_are_problems_too(team):
    refusal(team.http.get("/v1/job"), 404, "not_found")
    response = team.http.put("/v1/jobs")
    refusal(response, 405, "method_not_allowed")
    assert response.headers["allow"] == "GET, POST"
    for wait in ("soon", "-1", "nan"):
        assert "wait" in refusal(team.http.post(f"/v1/jobs?wait={wait}", content=JOB), 422, "invalid_request")
    assert "uri" in refusal(team.http.get("/v1/sources"), 422, "invalid_request")
    assert values(team.submit(60, source=SMALL, op="sum")) == [10]


TEXT = st.text('[]{}"\\a')
JSON = st.recursive(TEXT, lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner), max_leaves=20)


@settings(derandomize=True, deadline=None)
@given(JSON)
def test_nesting_ignores_brackets_in_strings(value):
    def depth(value):
        if isinstance(value, str):
            return 0
        return 1 + max(map(depth, value.values() if isinstance(value, dict) else value), default=0)

    assert _depth(json.dumps(value).encode()) == depth(value)


def test_responses_never_hold_a_bare_nan():
    assert encode({"a": [float("nan"), (float("-inf"), 1.5)]}) == '{"a": ["NaN", ["-Infinity", 1.5]]}'
