"""Resuming and refreshing, through a real service. tests/workers/saving has the kinds of jobs and sources."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
import xarray as xr

import treefold
from tests.service.rig import SMALL, refusal, values
from tests.support.climate import climate, write_climate
from tests.support.days import DailyFiles
from tests.support.docs import examples
from tests.support.servers import ServiceProcess, eventually


def saved(service, kind: str, job_id: str) -> list:
    return list(service.state.glob(f"storage/{kind}/{job_id}/*"))


def stored_progress(service, job) -> int:
    with closing(sqlite3.connect(service.state / "jobs.sqlite")) as database:
        (record,) = database.execute("SELECT record FROM jobs WHERE id = ?", (job["id"],)).fetchone()
    return json.loads(record)["done"]


@pytest.mark.slow
def test_a_job_goes_on_from_what_it_had_finished(rig, tmp_path):
    """After one of its workers is killed, and after the service is."""

    def kill_service(_):
        service.kill()
        service.start()

    with ServiceProcess(tmp_path, rig.env, **rig.settings, workers=2) as service:
        calm = service.ready(2).submit(60, source="large.zarr", op=["sum", "skew"])
        for kill in (lambda worker: os.kill(worker, signal.SIGKILL), kill_service):
            gate = rig.gate("last")
            job = service.submit(source="large.zarr", op=[gate.op, "skew"])
            eventually(lambda job=job: stored_progress(service, job) >= 28)
            kill(gate.reached()[0])
            assert eventually(lambda job=job: service.job(job))["progress"]["done"] >= 28
            gate.open()
            ended = service.job(job, 60)
            assert (values(ended), ended["progress"]) == (values(calm), calm["progress"])
            assert ended["plan"]["counted"]["bytes_read"] <= calm["plan"]["bytes_read"] / 2
            eventually(lambda job=job: not saved(service, "progress", job["id"]))


def test_a_file_that_changed_while_every_worker_was_away_is_read_as_it_is_now(team, rig):
    for number, part in enumerate(np.ones((16, 2**15))):
        np.save(rig.root / f"part-{number:02}.npy", part)
    gate = rig.gate("last")
    job = team.ready().submit(source="part-*.npy", op=gate.op)
    worker, _ = gate.reached(2)
    assert saved(team, "progress", job["id"])
    np.save(rig.root / "part-09.npy", np.zeros(2**15))
    os.kill(worker, signal.SIGKILL)
    gate.open()
    assert values(team.job(job, 60)) == [15 * 2**15]


def test_a_short_job_saves_nothing(service, root):
    np.save(root / "short.npy", np.arange(2**23, dtype="f4"))
    service.submit(60, source="short.npy", op="max")  # Its kernel is compiled.
    job = service.submit(60, source="short.npy", op="max")
    assert job["plan"]["tasks"] > 1 and not saved(service, "*", job["id"])


def test_a_refresh_replaces_its_own_output_and_outlives_the_job_before(team, bob, rig):
    files = DailyFiles(rig.root / "days", np.random.default_rng(0), 58)
    fields = {"op": "mean", "groupby": "time.month"}
    client = treefold.Client(team.ready().url, token=team.token)
    first = client.submit(files.source, **fields, refreshable=True, output="monthly.zarr").wait()
    refusal(bob.post(f"/v1/jobs/{first.id}/refresh"), 404, "not_found")

    files.append(2)
    second = first.refresh().wait()
    assert (second.record["refreshes"], second.request) == (first.id, first.request)
    assert 0 < second.plan["counted"]["bytes_read"] == second.plan["bytes_read"] < second.plan["bytes_reused"]
    fresh = client.reduce(files.source, **fields)["mean"]
    assert len(fresh) == 3
    assert xr.load_dataset(rig.root / "monthly.zarr")["mean"].values.tobytes() == fresh.tobytes()
    size = sum(file.stat().st_size for file in saved(team, "states", second.id))
    assert second.record["storage_bytes"] == size <= team.http.get("/v1/jobs").json()["storage"]["states"]

    first.delete()
    assert not saved(team, "states", first.id)
    command = [sys.executable, "-m", "treefold", "refresh", second.id, "--json"]
    third = json.loads(subprocess.check_output([*command, "--url", team.url, "--token", team.token]))
    assert (third["status"], third["plan"]["counted"]["bytes_read"]) == ("succeeded", 0)

    team.submit(60, source=SMALL, op="sum", output="monthly.zarr", overwrite=True)
    assert "exists" in refusal(team.http.post(f"/v1/jobs/{third['id']}/refresh"), 409, "conflict")


def test_the_manual_s_example(client, root, capsys):
    write_climate(root)
    (example,) = examples("docs/refreshing.md", "python")
    exec(example.code, {"client": client})
    assert capsys.readouterr().out == f"0 {climate().t2m.nbytes}\n"


def test_only_a_refreshable_job_that_succeeded_is_refreshed_and_a_key_gives_one_refresh(team):
    def refresh(job, **options):
        return team.http.post(f"/v1/jobs/{job['id']}/refresh", params={"wait": 60}, **options)

    plain = team.submit(60, source=SMALL, op="sum")
    assert "'refreshable': true" in refusal(refresh(plain), 409, "conflict")
    failed = team.submit(60, source={"data": [2**62] * 2}, op="sum", refreshable=True)
    assert "failed" in refusal(refresh(failed), 409, "conflict")
    eventually(lambda: not saved(team, "states", failed["id"]))
    job = team.submit(60, source=SMALL, op="sum", refreshable=True)
    one, again = (refresh(job, headers={"Idempotency-Key": "nightly"}).json() for _ in range(2))
    assert (values(one), one["id"]) == ([10], again["id"])
