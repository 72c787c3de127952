"""What jobs leave in storage, and the quota on it."""

import json

import numpy as np
import pytest
import zarr

from tests.service.rig import SMALL, metrics, npy, refusal, values
from tests.support.servers import ServiceProcess, eventually
from treefold_engine.errors import TreefoldError
from treefold_service.jobs.room import require_room
from treefold_service.jobs.usage import Usage

KIB = 1024


def two_passes(name: str = "spread", of: str = "x - base") -> dict:
    """`base` goes to scratch storage. The fault that `name` chooses may strike any task."""
    steps = {"base": {"of": "x", "op": "mean", "axis": 0}, name: {"of": of, "op": "max", "axis": 0}}
    return {"inputs": {"x": "maps.zarr"}, "steps": steps}


@pytest.fixture(scope="module")
def rationed(rig, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rationed")
    (folder / "tokens").write_text("ann:ann-secret\nbob:bob-secret\n")
    maps = np.random.default_rng(0).normal(size=(32, 1024))
    zarr.create_array(rig.root / "maps.zarr", data=maps, chunks=(4, 1024), dimension_names=["t", "x"])
    settings = rig.settings | {"token": "ann-secret", "token_file": folder / "tokens", "quota": "64KiB"}
    with ServiceProcess(folder, rig.env, **settings) as service:
        yield service.ready()


@pytest.fixture(autouse=True)
def no_jobs_left(rationed):
    yield
    for job in rationed.http.get("/v1/jobs").json()["jobs"]:
        rationed.http.delete(f"/v1/jobs/{job['id']}")


def held(service) -> dict:
    return service.http.get("/v1/jobs").json()["storage"]


def scratch_of(service, job) -> list:
    return list(service.state.glob(f"storage/results/{job['id']}*/.scratch/*"))


def test_the_quota_counts_uploads_results_and_scratch_and_spares_other_callers(rationed, rig):
    gate, http = rig.gate(), rationed.http
    upload = http.post("/v1/uploads", content=npy(np.zeros(5000))).json()
    job = rationed.submit(**two_passes(gate.name))
    kinds = {"uploads": upload["size"], "results": 8 * KIB, "scratch": 8 * KIB, "states": 0}
    assert held(rationed) == {"quota": 64 * KIB, "used": sum(kinds.values()), **kinds}
    assert {kind: metrics(rationed)["treefold_storage_bytes", "ann", kind] for kind in kinds} == kinds

    detail = refusal(http.post("/v1/jobs", json=two_passes()), 507, "over_quota")
    assert "needs 16 KiB (results 8 KiB, scratch 8 KiB)" in detail
    assert f"upload {upload['id']} (39.19 KiB), job {job['id']} (16 KiB)" in detail
    assert "The upload needs" in refusal(
        http.post("/v1/uploads", content=npy(np.zeros(2000))), 507, "over_quota"
    )
    assert rationed.as_caller("bob-secret").post("/v1/jobs", json=two_passes()).status_code == 202

    gate.open()
    assert rationed.job(job, 60)["storage_bytes"] == 8 * KIB
    assert (held(rationed)["results"], held(rationed)["scratch"]) == (8 * KIB, 0)
    http.delete(f"/v1/uploads/{upload['id']}")
    http.delete(f"/v1/jobs/{job['id']}")
    assert held(rationed)["used"] == metrics(rationed)["treefold_storage_bytes", "ann", "results"] == 0


def test_a_result_at_an_output_and_a_failed_job_hold_nothing(rationed):
    assert values(rationed.submit(60, source=SMALL, op="sum", output="unrationed.zarr")) == [10]
    assert rationed.submit(60, source={"data": [2**62] * 2}, op="sum")["status"] == "failed"
    assert held(rationed)["used"] == 0


def test_a_job_that_cannot_fit_its_disk_is_refused_with_its_size(tmp_path):
    with pytest.raises(TreefoldError, match=r"needs 1 EiB \(scratch 1 EiB\).* free") as refused:
        require_room(str(tmp_path / "not" / "yet"), Usage(scratch=2**60))
    assert refused.value.code == "storage_failed"


def test_progress_covers_every_pass_and_scratch_goes_with_success(rationed):
    job = rationed.submit(**two_passes("slow"))
    with rationed.http.stream("GET", f"/v1/jobs/{job['id']}/events") as events:
        seen = [json.loads(line[5:]) for line in events.iter_lines() if line.startswith("data:")]
    plan, done = seen[-1]["plan"], [each["progress"]["done"] for each in seen]
    assert [each["steps"] for each in plan["passes"]] == [["base"], ["slow"]]
    assert {each["progress"]["total"] for each in seen} == {plan["tasks"]}
    assert done == sorted(done) and done[-1] == plan["tasks"]
    assert plan["counted"]["bytes_read"] == plan["bytes_read"]
    assert not scratch_of(rationed, job)


def test_scratch_goes_with_a_failure(rationed):
    job = rationed.submit(60, **two_passes(of="int64(x - base) * 2**62"))
    assert (job["error"]["code"], job["progress"]["done"] > 0) == ("overflow", True)
    eventually(lambda: not scratch_of(rationed, job))


@pytest.mark.parametrize("ending", ["cancel", "kill"])
def test_scratch_goes_with_a_job_that_is_stopped(rationed, rig, ending):
    gate = rig.gate("late")
    job = rationed.submit(**two_passes(gate.name))
    gate.reached()
    assert scratch_of(rationed, job)
    if ending == "cancel":
        rationed.http.post(f"/v1/jobs/{job['id']}/cancel")
    else:
        rationed.kill()
        gate.open()
        rationed.start()
        assert rationed.ready().job(job, 60)["status"] == "succeeded"
    eventually(lambda: not scratch_of(rationed, job))
