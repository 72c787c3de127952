"""A state folder that a release wrote opens whole.

`first_release` (e5583e1) and `second_release` (ecb8306) each have a job store, the other files, and what that
release answered. Each was killed with one job unfinished. Never write these again with a later release.
"""

import io
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr

from tests.service.rig import SMALL, refusal, values
from tests.support.servers import ServiceProcess
from treefold_service.jobs.schema import MIGRATIONS, migrate

OLD = Path(__file__).parent / "first_release"
ANSWERS = json.loads((OLD / "answers.json").read_text())


@pytest.fixture
def database(tmp_path):
    state = tmp_path / "state"
    shutil.unpack_archive(OLD / "files.zip", state)
    with closing(sqlite3.connect(state / "jobs.sqlite")) as database:
        database.executescript((OLD / "jobs.sql").read_text().replace("@STATE@", str(state)))
    return state / "jobs.sqlite"


def test_its_jobs_uploads_and_results_are_all_there(tmp_path, database):
    succeeded, request = ANSWERS["succeeded"], ANSWERS["request"]
    with ServiceProcess(tmp_path) as service:
        http = service.ready().http
        assert len(http.get("/v1/jobs").json()["jobs"]) == 4
        for job in (succeeded, ANSWERS["failed"]):
            assert service.job(job).items() >= job.items()
        mean = f"/v1/jobs/{succeeded['id']}/outputs/mean"
        assert np.load(io.BytesIO(http.get(mean).content)).tolist() == [[1, 2], [4, 5]]
        assert http.get(f"{mean}/labels").json() == ANSWERS["labels"]
        again = http.post("/v1/jobs", json=request, headers={"Idempotency-Key": "monthly"})
        assert again.json()["id"] == succeeded["id"]
        resumed = service.job({"id": ANSWERS["unfinished"]}, 60)
        assert values(resumed) == [[4, 5], [8 / 3, 8 / 3]]
        assert resumed["request"]["op"] == ["max", "var"]
        assert values(service.submit(60, source=request["source"], op="sum")) == [15]
        result = {"job": succeeded["id"], "name": "mean"}
        assert values(service.submit(60, source=result, op="sum", sel={"site": "port"})) == [7]


def test_an_output_that_names_only_its_job_stays_its_caller_s(tmp_path, database):
    job_id, root = ANSWERS["succeeded"]["id"], tmp_path / "root"
    for name, job in (("known", job_id), ("expired", "0" * 32)):
        shutil.copytree(next(database.parent.glob(f"storage/results/{job_id}*")), root / name)
        zarr.open_group(root / name).attrs["treefold_job"] = f"{job}-0"
    with closing(sqlite3.connect(database)) as db, db:
        edit = "UPDATE jobs SET record = json_set(record, '$.target', ?), expires_at = 1 WHERE id = ?"
        db.execute(edit, (str(root / "known"), job_id))
    (tmp_path / "tokens").write_text("default:own\nbob:other\n")
    request = {"source": SMALL, "op": "sum", "output": "known", "overwrite": True}
    with ServiceProcess(
        tmp_path, token="own", token_file=tmp_path / "tokens", writable_root=[root]
    ) as service:
        refusal(service.ready().as_caller("other").post("/v1/jobs", json=request), 403, "forbidden")
        for name in ("known", "expired"):
            assert values(service.submit(60, **request | {"output": name})) == [10]


def test_the_second_release_s_jobs_uploads_and_results_are_all_there(tmp_path):
    old, root = OLD.with_name("second_release"), tmp_path / "root"
    script, answers = (
        (old / name).read_text().replace("@FOLDER@", str(tmp_path)) for name in ("jobs.sql", "answers.json")
    )
    shutil.unpack_archive(old / "files.zip", tmp_path)
    with closing(sqlite3.connect(tmp_path / "state" / "jobs.sqlite")) as database:
        database.executescript(script)
    answers = json.loads(answers)
    jobs = answers["succeeded"]
    with ServiceProcess(tmp_path, root=[root], writable_root=[root]) as service:
        http = service.ready().http
        assert len(http.get("/v1/jobs").json()["jobs"]) == 5
        for job in jobs.values():
            assert service.job(job).items() >= job.items()
            (output,) = job["outputs"].values()
            assert np.load(io.BytesIO(http.get(output["url"]).content)).tolist() == output["values"]
        assert values(service.job({"id": answers["unfinished"]}, 60)) == [[4, 5]]
        assert values(service.submit(60, source=answers["source"], op="sum")) == [15]

        compressed = {"job": jobs["compressed"]["id"], "name": "mean"}
        assert values(service.submit(60, source=compressed, op="sum", sel={"site": "hill"})) == [3]
        # Its empty cell holds the dtype's limit, which is no value.
        least = {"job": jobs["min_of_nothing"]["id"], "name": "min"}
        assert values(service.submit(60, source=least, op=["max", "count"])) == [0, 1]

        assert xr.load_dataset(root / "sums.zarr")["sum"].sel(site="hill") == 9
        assert values(service.submit(60, source=SMALL, op="sum", output="sums.zarr", overwrite=True)) == [10]

        def refreshed(job):
            return http.post(f"/v1/jobs/{job['id']}/refresh?wait=60").raise_for_status().json()

        # Its states are in an older format, so all is read once more.
        np.save(root / "day3.npy", np.arange(4.0).reshape(2, 2) + 30)
        first = refreshed(jobs["refreshable"])
        assert (values(first), first["plan"]["bytes_reused"]) == ([[16, 17]], 0)
        second = refreshed(first)
        assert (values(second), second["plan"]["bytes_read"]) == ([[16, 17]], 0)


def test_a_migration_that_fails_leaves_the_store_as_it_was(database):
    with closing(sqlite3.connect(database)) as db:
        before = list(db.iterdump())
        with pytest.raises(sqlite3.Error):
            migrate(db, 1, [*MIGRATIONS, lambda db: db.execute("nonsense")])
        assert (list(db.iterdump()), db.execute("PRAGMA user_version").fetchone()) == (before, (1,))
