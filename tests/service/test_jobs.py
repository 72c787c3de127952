"""The job routes, on a service where nothing goes wrong."""

import io
import json
import math
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import numpy as np
import pytest

from tests.service.rig import SMALL, faulty, npy, refusal, values
from tests.support.servers import ServiceProcess, eventually


def test_a_job_that_ends_in_time_is_answered_whole(team):
    response = team.http.post("/v1/jobs?wait=60", json={"source": SMALL, "op": ["sum", "max"], "axis": 0})
    job = response.json()
    assert (response.status_code, response.headers["location"]) == (200, f"/v1/jobs/{job['id']}")
    assert job["outputs"]["sum"] == {
        "shape": [2],
        "dtype": "int64",
        "dims": job["plan"]["outputs"]["sum"]["dims"],
        "values": [4, 6],
        "url": f"/v1/jobs/{job['id']}/outputs/sum",
    }
    assert list(job["outputs"]) == ["sum", "max"]
    assert (job["progress"], job["error"], job["warnings"]) == ({"done": 1, "total": 1}, None, [])
    times = [datetime.fromisoformat(job[f"{e}_at"]) for e in ("created", "started", "finished", "expires")]
    assert times == sorted(times)
    assert team.job(job) == job | {"request": {"source": SMALL, "op": ["sum", "max"], "axis": 0}}


def test_a_job_of_many_tasks_is_exact(team, rig):
    job = team.submit(60, source="large.zarr", op="sum")
    assert values(job) == [rig.large_sum]
    assert job["progress"]["done"] == job["progress"]["total"] >= job["plan"]["tasks"] > 30


def test_a_later_stage_runs_when_the_first_leaves_doubt(team):
    data = [1e300, 1e150, 1.0, 1e-150, -1e300, -1e150, -1.0]
    job = team.submit(60, source={"data": data}, op="sum")
    assert values(job) == [1e-150]
    assert job["progress"]["done"] == job["progress"]["total"] > job["plan"]["tasks"]


def test_an_unfinished_job_is_accepted_and_has_no_outputs(team, rig):
    gate = rig.gate()
    response = team.http.post("/v1/jobs", json={"source": SMALL, "op": gate.op})
    job = response.json()
    assert (response.status_code, job["outputs"], job["finished_at"]) == (202, {}, None)
    gate.reached()
    assert team.job(job, wait=0.05)["status"] == "running"
    assert "still running" in refusal(
        team.http.get(f"/v1/jobs/{job['id']}/outputs/{gate.name}"), 409, "conflict"
    )
    chained = team.http.post("/v1/jobs", json={"source": {"job": job["id"]}, "op": "sum"})
    refusal(chained, 409, "conflict")
    gate.open()
    assert values(team.job(job, wait=60)) == [10]
    assert values(team.submit(60, source={"job": job["id"]}, op="max")) == [10]


def test_a_failure_is_a_problem_on_the_job(team):
    response = team.http.post("/v1/jobs?wait=60", json={"source": {"data": [2**62] * 2}, "op": "sum"})
    job = response.json()
    assert (response.status_code, job["status"], job["error"]["code"]) == (200, "failed", "overflow")
    assert "failed" in refusal(team.http.get(f"/v1/jobs/{job['id']}/outputs/sum"), 409, "conflict")


def test_values_are_shown_up_to_a_thousand_and_the_rest_download(team):
    for size in (1000, 1001):
        data = np.arange(2.0 * size).reshape(2, size)
        output = team.submit(60, source={"data": data.tolist()}, op="sum", axis=0)["outputs"]["sum"]
        assert ("values" in output) == (size == 1000)
        np.testing.assert_array_equal(np.load(io.BytesIO(team.http.get(output["url"]).content)), data.sum(0))
    assert "npy" in refusal(team.http.get(output["url"], params={"format": "npz"}), 422, "invalid_request")
    assert "sum" in refusal(team.http.get(output["url"] + "s"), 404, "not_found")


def test_values_without_a_json_spelling_are_strings(team):
    job = team.submit(60, source={"data": [["NaN"], ["-Infinity"]]}, op="sum", axis=1)
    assert values(job) == [["NaN", "-Infinity"]]


@pytest.mark.parametrize("name", ['a "b"; c=d', "größe %2F?#", "labels"])
def test_an_output_s_name_stays_text(team, name):
    url = team.submit(60, source=SMALL, op=faulty(name))["outputs"][name]["url"]
    response = team.http.get(url)
    assert np.load(io.BytesIO(response.content)) == 10
    assert response.headers["content-disposition"].count('"') == 2
    assert team.http.get(f"{url}/labels").json()["dims"] == []


def test_a_plan_runs_nothing(team):
    before = team.http.get("/v1/jobs?limit=1").json()
    plan = team.http.post("/v1/plans", json={"source": SMALL, "op": faulty("crash"), "axis": 1}).json()
    assert plan["simplified"] == {"shape": [2, 2], "reduce_first": False}
    assert (plan["tasks"], plan["bytes_read"], plan["skipna"]) == (1, 16, False)
    assert team.http.get("/v1/jobs?limit=1").json() == before


def test_an_idempotency_key_gives_one_job_per_caller(team, bob):
    key, body = {"Idempotency-Key": uuid.uuid4().hex}, {"source": SMALL, "op": "sum"}
    with ThreadPoolExecutor(8) as pool:
        posts = pool.map(lambda _: team.http.post("/v1/jobs?wait=60", json=body, headers=key), range(8))
        (job_id,) = {response.json()["id"] for response in posts}
    respelt = json.dumps(dict(reversed(body.items())), indent=2)
    assert team.http.post("/v1/jobs", content=respelt, headers=key).json()["id"] == job_id
    assert job_id in refusal(
        team.http.post("/v1/jobs", json=body | {"op": "min"}, headers=key), 409, "conflict"
    )
    assert bob.post("/v1/jobs?wait=60", json=body, headers=key).json()["id"] != job_id


def test_pages_hold_each_job_once_while_jobs_come_and_go(team):
    ids = [team.submit(60, source=SMALL, op="sum")["id"] for _ in range(5)][::-1]
    first = team.http.get("/v1/jobs?limit=2").json()
    team.submit(60, source=SMALL, op="min")
    team.http.delete(f"/v1/jobs/{ids[1]}")
    second = team.http.get("/v1/jobs", params={"limit": 3, "cursor": first["next_cursor"]}).json()
    assert [job["id"] for job in first["jobs"] + second["jobs"]] == ids
    assert team.http.get("/v1/jobs?limit=1000").json()["next_cursor"] is None
    assert "cursor" in refusal(team.http.get("/v1/jobs?cursor=x"), 422, "invalid_request")


def test_events_show_progress_and_end_with_the_job(team, rig):
    gate = rig.gate()
    job = team.submit(source="large.zarr", op=gate.op)
    events = []
    with team.http.stream("GET", f"/v1/jobs/{job['id']}/events") as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        lines = filter(None, response.iter_lines())
        for kind, data in zip(lines, lines, strict=True):
            events.append((kind, json.loads(data.removeprefix("data: "))))
            gate.open()
    assert [kind for kind, _ in events] == ["event: progress"] * (len(events) - 1) + ["event: end"]
    done = [job["progress"]["done"] for _, job in events]
    assert done == sorted(done)
    assert done[0] == 0
    assert values(events[-1][1]) == [rig.large_sum]
    assert team.http.get(f"/v1/jobs/{job['id']}/events").text.startswith("event: end\n")


def test_cancel_stops_running_tasks(team, rig):
    gate = rig.gate()
    job = team.submit(source="large.zarr", op=gate.op)
    gate.reached(2)
    assert team.http.post(f"/v1/jobs/{job['id']}/cancel").json()["status"] == "cancelled"
    eventually(lambda: not gate.waiting())
    assert values(team.submit(60, source=SMALL, op="sum")) == [10]
    assert team.http.post(f"/v1/jobs/{job['id']}/cancel").json()["status"] == "cancelled"


def test_cancel_leaves_a_finished_job_alone(team):
    job = team.submit(60, source=SMALL, op="sum")
    assert team.http.post(f"/v1/jobs/{job['id']}/cancel").json() == job


def test_a_deadline_fails_the_job_and_stops_its_tasks(team, rig):
    gate = rig.gate()
    job = team.submit(60, source=SMALL, op=gate.op, deadline=0.2)
    assert job["error"]["code"] == "deadline"
    assert "0.2 s" in job["error"]["detail"]
    eventually(lambda: not gate.waiting())


def test_delete_removes_the_result_but_never_an_output(team, rig):
    own = team.submit(60, source=SMALL, op="sum")
    placed = team.submit(60, source=SMALL, op="sum", output="kept.zarr")
    assert list(team.state.glob(f"storage/results/{own['id']}*"))
    for job in (own, placed):
        assert team.http.delete(f"/v1/jobs/{job['id']}").status_code == 204
        refusal(team.http.get(f"/v1/jobs/{job['id']}"), 404, "not_found")
    assert not list(team.state.glob(f"storage/results/{own['id']}*"))
    assert values(team.submit(60, source="kept.zarr", op="sum")) == [10]


def test_an_output_is_replaced_only_on_request_and_on_success(team, rig):
    def stored():
        return values(team.submit(60, source="out.zarr", op="max"))

    first = team.submit(60, source=SMALL, op="sum", output="out.zarr")
    again = {"source": SMALL, "op": "min", "output": "out.zarr"}
    assert "overwrite" in refusal(team.http.post("/v1/jobs", json=again), 409, "conflict")

    failed = team.submit(60, source={"data": [2**62] * 2}, op="sum", output="out.zarr", overwrite=True)
    assert (failed["status"], stored()) == ("failed", [10])

    gate = rig.gate()
    second = team.submit(source={"data": [5, 6]}, op=gate.op, output="out.zarr", overwrite=True)
    rival = team.http.post("/v1/jobs", json=again | {"overwrite": True})
    assert "unfinished job" in refusal(rival, 409, "conflict")
    assert stored() == [10]
    gate.open()
    assert values(team.job(second, 60)) == stored() == [11]
    assert "overwritten" in refusal(team.http.get(first["outputs"]["sum"]["url"]), 404, "not_found")
    eventually(lambda: not list(rig.root.glob(".treefold-*")))


def test_a_full_queue_is_busy_for_that_caller_only(team, bob, rig):
    gate = rig.gate()
    jobs = [team.submit(source={"data": [n]}, op=gate.op) for n in range(5)]
    assert [team.job(job)["status"] for job in jobs] == ["running"] * 3 + ["queued"] * 2
    listed = team.http.get("/v1/jobs?status=queued").json()["jobs"]
    assert [job["id"] for job in listed] == [jobs[4]["id"], jobs[3]["id"]]
    response = team.http.post("/v1/jobs", json={"source": SMALL, "op": "sum"})
    assert "5" in refusal(response, 429, "busy")
    assert int(response.headers["retry-after"]) >= 1
    other = bob.post("/v1/jobs", json={"source": SMALL, "op": "sum"})  # Checked while every thread is held.
    assert other.status_code == 202
    assert team.http.post(f"/v1/jobs/{jobs[3]['id']}/cancel").json()["status"] == "cancelled"
    gate.open()
    assert [values(team.job(jobs[n], 60)) for n in (0, 1, 2, 4)] == [[0], [1], [2], [4]]


def test_a_small_job_overtakes_another_caller_s_large_ones(team, bob):
    large = [team.submit(source="large.zarr", op=faulty("slow")) for _ in range(3)]

    def done():
        return sum(team.job(job)["progress"]["done"] for job in large)

    small = bob.post("/v1/jobs", json={"source": SMALL, "op": "sum"}).json()
    before = done()
    assert values(bob.get(f"/v1/jobs/{small['id']}?wait=60").json()) == [10]
    assert done() - before < 12  # In arrival order it would wait for at least the 48 that were submitted.
    for job in large:
        assert team.http.post(f"/v1/jobs/{job['id']}/cancel").json()["status"] == "cancelled"


def test_an_upload_streams_in_and_outlives_its_deletion_for_accepted_jobs(team, rig):
    data = np.random.default_rng(1).normal(size=400_000)
    body = npy(data)
    response = team.http.post(
        "/v1/uploads", content=(body[n : n + 99_999] for n in range(0, len(body), 99_999))
    )
    upload = response.json()
    assert (response.status_code, upload["shape"], upload["size"]) == (201, [400_000], len(body))
    gate = rig.gate()
    job = team.submit(source={"upload": upload["id"]}, op=gate.op)
    assert team.http.delete(f"/v1/uploads/{upload['id']}").status_code == 204
    late = team.http.post("/v1/jobs", json={"source": {"upload": upload["id"]}, "op": "sum"})
    refusal(late, 404, "not_found")
    gate.open()
    assert values(team.job(job, 60)) == [math.fsum(data)]
    eventually(lambda: not list(team.state.glob(f"storage/uploads/{upload['id']}*")))


def test_results_and_uploads_expire(tmp_path):
    with ServiceProcess(tmp_path, retention=1) as service:
        key, body = {"Idempotency-Key": "k"}, {"source": SMALL, "op": "sum"}
        job = service.ready().http.post("/v1/jobs?wait=60", json=body, headers=key).json()
        upload = service.http.post("/v1/uploads", content=npy([1])).json()
        assert len(list(service.state.glob("storage/[ur]*/*"))) == 2
        eventually(lambda: not list(service.state.glob("storage/[ur]*/*")))
        refusal(service.http.get(f"/v1/jobs/{job['id']}"), 404, "not_found")
        refusal(service.http.delete(f"/v1/uploads/{upload['id']}"), 404, "not_found")
        assert service.http.post("/v1/jobs", json=body, headers=key).json()["id"] != job["id"]
