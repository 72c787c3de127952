"""Metrics, logs, workers and the OpenAPI document."""

import subprocess
import sys

import pytest

from tests.service.rig import SMALL, metrics, npy
from tests.support.servers import ServiceProcess, eventually
from treefold_service.api.openapi import EXAMPLES


def test_metrics_count_jobs_bytes_and_workers(team, rig):
    eventually(lambda: metrics(team.ready())["treefold_jobs_running",] == 0)
    before, gate = metrics(team), rig.gate()
    job = team.submit(source=SMALL, op=gate.op)
    gate.reached()
    assert metrics(team)["treefold_jobs_running",] == 1
    gate.open()
    download = team.http.get(team.job(job, 60)["outputs"][gate.name]["url"])
    team.http.post("/v1/uploads", content=npy([1]))
    after = metrics(team)

    def rise(*key):
        return after[key] - before.get(key, 0)

    assert rise("treefold_jobs_ended_total", "succeeded") == rise("treefold_job_duration_seconds_count") == 1
    assert rise("treefold_read_bytes_total") == 16
    assert rise("treefold_upload_bytes_total") == len(npy([1]))
    assert rise("treefold_download_bytes_total") == len(download.content)
    assert rise("treefold_http_requests_total", "/v1/jobs", "202") == 1
    assert (after["treefold_workers",], after["treefold_worker_threads",]) == (1, 2)
    assert not any(job["id"] in str(key) for key in after)


def test_logs_follow_a_job_by_its_id(team):
    job = team.submit(60, source={"data": [2**62] * 2}, op="sum")
    eventually(lambda: team.log.read_text().count(job["id"]) == 2)
    accepted, ended = (entry for entry in team.logged() if entry.get("job") == job["id"])
    assert (accepted["caller"], ended["status"], ended["code"]) == ("ann", "failed", "overflow")


def test_workers_show_their_threads_and_memory(team):
    (worker,) = team.ready().workers()
    assert [worker[key] for key in ("threads", "memory_limit", "spilled_bytes")] == [2, 2**29, 0]
    assert worker["peak_memory"] >= worker["memory"] > 2**20
    assert [worker["pid"]] == [child.pid for child in team.children()]


def test_the_catalog_lists_ops_files_and_variables(team):
    assert {"sum", "quantile"} <= {op["name"] for op in team.http.get("/v1/ops").json()["ops"]}
    (variable,) = team.http.get("/v1/sources?uri=large.zarr").json()["variables"].values()
    assert (variable["shape"], variable["dtype"]) == ([2**19], "float64")
    assert "large.zarr" in [entry["name"] for entry in team.http.get("/v1/files?uri=.").json()["entries"]]


def test_the_document_s_inline_examples_run(team):
    results = {
        name: next(iter(team.submit(60, **EXAMPLES[name]["value"])["outputs"].values()))["values"]
        for name in ("inline", "rolling", "custom")
    }
    assert results == {"inline": [4, 6], "rolling": [1, 1.5, 1.5, 3, 4.5], "custom": 2}


@pytest.mark.slow
def test_schemathesis_finds_no_server_error_and_no_mismatch(tmp_path):
    """On a service with no roots, where whatever location it invents is refused."""
    checks = (
        "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,"
        "response_headers_conformance,ignored_auth,unsupported_method,use_after_free"
    )
    with ServiceProcess(tmp_path) as service:
        run = subprocess.run(
            [
                *(sys.executable, "-c", "from schemathesis.cli import schemathesis; schemathesis()", "run"),
                f"{service.ready().url}/openapi.json",
                *("--header", f"Authorization: Bearer {service.token}", "--checks", checks),
                *("--phases", "examples,fuzzing", "--max-examples", "15", "--seed", "1"),
                *("--suppress-health-check", "all", "--generation-database", "none", "--no-shrink"),
            ],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert run.returncode == 0, run.stdout + run.stderr
        assert not [entry for entry in service.logged() if "traceback" in entry]
