"""Nothing is lost: workers and the whole service are killed, and files and disks misbehave."""

import asyncio
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest

import treefold
from tests.service.rig import SMALL, faulty, npy, refusal, values
from tests.support.paths import IMPORT_PATH
from tests.support.s3 import running_s3
from tests.support.servers import ServiceProcess, eventually
from treefold_engine.errors import TreefoldError
from treefold_service.jobs.database import Database

# Two deaths condemn a task, not Dask's four, so that these tests wait for fewer restarts.
IMPATIENT = {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "1"}


def is_gone(process: psutil.Process) -> bool:
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture(scope="module")
def fragile(rig, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fragile")
    settings = rig.settings | {"worker_memory": "400MiB", "task_memory": "64MiB"}
    with ServiceProcess(folder, rig.env | IMPATIENT, **settings) as service:
        yield service.ready()


def test_a_killed_worker_is_replaced_and_the_bits_are_the_same(team, rig):
    calm = team.submit(60, source="large.zarr", op=["sum", "var"])
    job = team.submit(source="large.zarr", op=[faulty("slow"), "var"])
    eventually(lambda: team.job(job)["progress"]["done"] > 3)
    (worker,) = team.workers()
    os.kill(worker["pid"], signal.SIGKILL)
    assert values(team.job(job, 60)) == values(calm)
    assert team.ready().workers()[0]["pid"] != worker["pid"]


def test_a_job_that_kills_workers_fails_and_spares_the_others(fragile, rig):
    gate = rig.gate()
    innocent = fragile.submit(source=SMALL, op=gate.op)
    gate.reached()
    killer = fragile.submit(source=SMALL, op=faulty("crash"))
    eventually(
        lambda: any(e.get("job") == innocent["id"] and "again" in e["message"] for e in fragile.logged())
    )
    gate.open()
    assert values(fragile.job(innocent, 80)) == [10]
    error = fragile.job(killer, 80)["error"]
    assert error["code"] == "worker_lost"
    assert "workers died" in error["detail"]


def test_a_job_that_outgrows_its_workers_fails(fragile):
    assert fragile.ready().submit(80, source=SMALL, op=faulty("hog"))["error"]["code"] == "worker_lost"
    assert "its limit is 400 MiB" in fragile.log.read_text()


def test_a_file_that_crashes_its_reader_costs_one_worker(fragile):
    def deaths():
        return fragile.log.read_text().count("A worker process ended")

    fragile.ready().submit(60, source=SMALL, op="sum")
    before = deaths()
    response = fragile.http.post("/v1/jobs", json={"source": SMALL, "op": faulty("crash_open")})
    assert "crashed" in refusal(response, 422, "unreadable_source")
    assert deaths() == before + 1
    assert values(fragile.submit(60, source=SMALL, op="sum")) == [10]


@pytest.mark.slow
def test_a_reader_that_hangs_is_given_up_but_not_one_that_advances(rig, tmp_path, monkeypatch):
    with ServiceProcess(tmp_path, rig.env, open_timeout=3) as service:
        (worker,) = service.ready().workers()
        response = service.http.post("/v1/jobs", json={"source": SMALL, "op": faulty("hang_open")})
        assert "more than 3 s" in refusal(response, 422, "unreadable_source")
        assert values(service.submit(60, source=SMALL, op="sum")) == [10]
        assert (pid := service.workers()[0]["pid"]) != worker["pid"]
        assert values(service.submit(60, source=SMALL, op=faulty("long_plan"))) == [10]
        assert service.workers()[0]["pid"] == pid

        shown = []
        monkeypatch.setattr("treefold._progress.ProgressBar.show", lambda _, record: shown.append(record))
        with treefold.Client(service.url, service.token, progress=True) as client:
            assert int(client.reduce(SMALL, faulty("long_open"))) == 10
        files = [record["progress"] for record in shown if record["status"] == "opening"]
        assert files[0]["done"] < files[-1]["done"] <= files[-1]["total"] == 35


def test_an_unexpected_error_is_logged_and_not_shown(team):
    job = team.submit(60, source=SMALL, op=faulty("bug"))
    assert job["error"]["code"] == "internal"
    assert "secret" not in job["error"]["detail"]
    assert any(e.get("job") == job["id"] and "KeyError" in e.get("traceback", "") for e in team.logged())


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_named(team):
    error = team.submit(60, source=SMALL, op=faulty("disk_full"))["error"]
    assert error["code"] == "storage_failed"
    assert "full" in error["detail"]


def test_deleting_frees_a_full_disk(tmp_path):
    small_disk = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=32m none "$0" && "$@"', tmp_path]
    if not shutil.which("unshare") or subprocess.run([*small_disk, "true"]).returncode:
        pytest.skip("needs a mount namespace")
    script = """if True:
        import contextlib, numpy, tempfile, treefold
        with treefold.local() as client, tempfile.TemporaryFile(buffering=0) as filler:
            job = client.submit(numpy.zeros(10**5), of="x + 1").wait()
            with contextlib.suppress(OSError):
                while filler.write(bytes(4096)):
                    pass
            job.delete()
            assert not list(client.jobs())
            assert int(client.reduce(numpy.ones(3), "sum")) == 3
    """
    environment = os.environ | {"TMPDIR": str(tmp_path), "PYTHONPATH": IMPORT_PATH}
    subprocess.run([*small_disk, sys.executable, "-c", script], env=environment, check=True, timeout=120)


def test_a_full_job_store_is_named_and_stays_usable(tmp_path):
    async def fill():
        await database.rows("PRAGMA max_page_count = 30")
        with pytest.raises(TreefoldError, match="disk is full") as refused:
            await database.change(
                lambda db: db.execute("INSERT INTO requests VALUES ('a', ?)", ("x" * 2**20,))
            )
        assert refused.value.code == "storage_failed"
        assert await database.rows("SELECT count(*) FROM requests") == [(0,)]

    with closing(Database(tmp_path / "jobs.sqlite")) as database:
        asyncio.run(fill())


def test_a_source_that_changes_under_a_job_fails_it(team, rig):
    gate = rig.gate()
    np.save(rig.root / "changing.npy", np.arange(100))
    job = team.submit(source="changing.npy", op=gate.op)
    np.save(rig.root / "changing.npy", np.arange(200))
    gate.open()
    error = team.job(job, 60)["error"]
    assert error["code"] == "unreadable_source"
    assert "changed" in error["detail"]


def test_storage_on_s3_works_and_its_outage_is_named(rig, tmp_path):
    with running_s3() as s3:
        bucket, gate = s3.new_bucket(), rig.gate()
        s3.upload(rig.root / "large.zarr", f"{bucket}/data/large.zarr")
        roots = {"root": [f"{bucket}/data"], "writable_root": [f"{bucket}/out"]}
        with ServiceProcess(tmp_path, rig.env | s3.environment, storage=f"{bucket}/own", **roots) as service:
            upload = service.ready().http.post("/v1/uploads", content=npy([3, 4])).json()["id"]
            assert values(service.submit(60, source={"upload": upload}, op="norm")) == [5]
            assert values(service.submit(60, source="large.zarr", op="sum", output="a.zarr")) == [
                rig.large_sum
            ]
            assert not (service.state / "storage").exists()

            job = service.submit(source="large.zarr", op=gate.op)
            s3.stop()
            gate.open()
            eventually(lambda: bucket in service.http.get("/readyz").json().get("detail", ""))
            error = service.job(job, 80)["error"]
            assert error["code"] == "unreadable_source"
            assert f"{bucket}/data/large.zarr" in error["detail"]


def test_every_accepted_job_outlives_kill_9_of_the_service(rig, tmp_path):
    gate = rig.gate()
    with ServiceProcess(tmp_path, rig.env, **rig.settings, max_running=2) as service:
        calm = service.ready().submit(60, source="large.zarr", op=["sum", "var"], output="before.zarr")
        upload = service.http.post("/v1/uploads", content=npy([3, 4])).json()["id"]
        client = treefold.Client(service.url, token=service.token)
        watched = client.submit("large.zarr", [gate.op, "var"])
        replacing = service.submit(source=SMALL, op=gate.op, output="before.zarr", overwrite=True)
        queued = service.submit(source={"upload": upload}, op="sum")
        cancelled = service.submit(source=SMALL, op="sum")
        service.http.post(f"/v1/jobs/{cancelled['id']}/cancel")
        gate.reached()

        workers = service.children()
        service.kill()
        eventually(lambda: all(map(is_gone, workers)))
        assert (rig.root / "before.zarr" / "var").is_dir()
        gate.open()
        # Other settings would give other leaves, and so other bits for var.
        with ServiceProcess(
            tmp_path, rig.env, **rig.settings | {"leaf_bytes": 2**20, "port": service.port}
        ) as service:
            assert [array.item() for array in watched.result().values()] == values(calm)
            assert service.job({"id": watched.id})["plan"]["leaves"] == calm["plan"]["leaves"]
            assert values(service.job(replacing, 60)) == [10]
            assert values(service.job(queued, 60)) == [7]
            assert service.job(cancelled)["status"] == "cancelled"
            assert service.job(calm).items() >= calm.items()


def test_a_kill_while_publishing_repeats_only_the_move(rig, tmp_path):
    """The source changes meanwhile, so running the job again would give another answer."""
    with ServiceProcess(tmp_path, **rig.settings) as service:
        np.save(rig.root / "twice.npy", np.ones(2))
        job = service.ready().submit(60, source="twice.npy", op="count", output="twice.zarr", overwrite=True)
        service.kill()
        np.save(rig.root / "twice.npy", np.ones(3))
        with closing(sqlite3.connect(service.state / "jobs.sqlite")) as database, database:
            database.execute(
                "UPDATE jobs SET status = 'running', expires_at = NULL, record = json_set("
                "record, '$.status', 'running', '$.publishing', json('true')) WHERE id = ?",
                (job["id"],),
            )
        service.start()
        assert values(service.ready().job(job, 60)) == [2]


def test_sigterm_drains_and_leaves_the_rest_for_the_next_start(rig, tmp_path):
    soon, late = rig.gate(), rig.gate()
    with ServiceProcess(tmp_path, rig.env, **rig.settings, drain_timeout=600) as service:
        jobs = [service.ready().submit(source=SMALL, op=gate.op) for gate in (soon, late)]
        workers = service.children()
        service.process.terminate()
        eventually(lambda: service.http.get("/readyz").status_code == 503)
        refusal(service.http.post("/v1/jobs", json={"source": SMALL, "op": "sum"}), 503, "unavailable")
        soon.open()
        assert values(service.job(jobs[0], 60)) == [10]
        assert service.terminate() == 0
        assert all(map(is_gone, workers))

        service.start()
        assert service.ready().job(jobs[1])["status"] in ("queued", "running")
        service.process.terminate()
        late.open()
        assert service.process.wait(60) == 0
        assert service.logged()[-1]["unfinished"] == 0
