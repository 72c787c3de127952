"""Settings, and starts that are refused."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import httpx
import psutil
import pytest

from tests.service.rig import SMALL, values
from tests.support.servers import ServiceProcess, eventually, free_port
from treefold_engine.errors import TreefoldError
from treefold_engine.settings import GIB, MIB, Limits, PlanSettings
from treefold_service.jobs.database import Database
from treefold_service.jobs.storage import ServiceStorage
from treefold_service.server import serve
from treefold_service.settings import Settings, load_settings


def test_flags_win_over_variables(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name, value in {"ROOT": "a, s3://b/c", "PORT": "1", "WORKER_MEMORY": "2GiB", "NO_AUTH": "1"}.items():
        monkeypatch.setenv(f"TREEFOLD_{name}", value)
    settings = load_settings(port=0, root=[], no_auth=False, workers=None)
    assert (settings.port, settings.worker_memory, settings.no_auth) == (0, 2 * GIB, True)
    assert settings.root == [str(tmp_path / "a"), "s3://b/c"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"workers": 0}, "TREEFOLD_WORKERS"),
        ({"worker_memory": "lots"}, "'lots'"),
        ({"thread": 2}, "'threads'"),
    ],
)
def test_a_bad_setting_is_named(flags, words):
    with pytest.raises(TreefoldError, match=words):
        load_settings(**flags)


def test_everything_that_a_plan_depends_on_is_a_setting():
    names = {*PlanSettings.__dataclass_fields__, *Limits.__dataclass_fields__} - {"limits"}
    assert names - {"refreshable"} <= set(Settings.model_fields)
    assert load_settings().plan_settings(None, 64) == PlanSettings()
    assert load_settings().plan_settings(2 * GIB, 2).task_memory == 256 * MIB
    assert load_settings().plan_settings(64 * GIB, 2).task_memory == GIB
    assert load_settings(max_tasks=7).plan_settings(None, 1).limits == Limits(max_tasks=7)


def test_a_second_service_on_one_state_folder_is_refused(team):
    with pytest.raises(TreefoldError, match="Another Treefold service"):
        serve(load_settings(state=team.state, port=0))
    assert values(team.submit(60, source=SMALL, op="sum")) == [10]


@pytest.mark.parametrize(
    ("flags", "words"),
    [({"no_auth": True, "host": "service.example"}, "loopback only"), ({"root": ["absent"]}, "not a folder")],
)
def test_an_unsafe_or_useless_start_is_refused(tmp_path, flags, words):
    with pytest.raises(TreefoldError, match=words):
        serve(load_settings(state=tmp_path / "state", **flags))
    assert not (tmp_path / "state").exists()


def test_a_port_in_use_is_named(team, tmp_path):
    with pytest.raises(TreefoldError, match=f"{team.port}.*in use"):
        serve(load_settings(state=tmp_path, port=team.port))


def test_a_newer_job_store_is_refused_untouched(tmp_path):
    path = tmp_path / "jobs.sqlite"
    Database(path).close()
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 99")
    before = path.read_bytes()
    with pytest.raises(TreefoldError, match="has format 99"):
        Database(path)
    assert path.read_bytes() == before


def test_a_newer_storage_layout_is_refused_untouched(tmp_path):
    description = tmp_path / "storage" / "treefold.json"
    description.parent.mkdir()
    description.write_text('{"format": 2}')
    with pytest.raises(TreefoldError, match="has format 2"):
        ServiceStorage(str(description.parent), tmp_path).claim()
    assert list(description.parent.iterdir()) == [description]


def test_a_service_whose_scheduler_is_absent_is_alive_but_not_ready(tmp_path, tls_dir):
    address = f"tls://127.0.0.1:{free_port()}"
    with ServiceProcess(tmp_path, scheduler=address, tls_dir=tls_dir, submit_timeout=0.1) as service:
        eventually(lambda: service.http.get("/healthz").is_success)
        for response in (
            service.http.get("/readyz"),
            service.http.post("/v1/jobs", json={"source": SMALL, "op": "sum"}),
        ):
            assert (response.status_code, response.headers["retry-after"]) == (503, "1")
            assert address in response.json()["detail"]


def embedded(folder, **settings):
    (folder / "tmp").mkdir()
    child = subprocess.Popen(
        [sys.executable, "-m", "treefold_service.embedded"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=folder,
        env=os.environ | {"TMPDIR": str(folder / "tmp"), "TREEFOLD_STATE": str(folder / "deployed")},
    )
    child.stdin.write(json.dumps(settings).encode() + b"\n")
    child.stdin.flush()
    return child, json.loads(child.stdout.readline())


def test_an_embedded_service_ends_with_its_input_and_leaves_nothing(tmp_path):
    child, answer = embedded(tmp_path)
    with child, httpx.Client(base_url=answer["url"], timeout=60, trust_env=False) as http:
        job = {"source": SMALL, "op": "sum", "output": "here.zarr"}
        assert http.post("/v1/jobs", json=job).status_code == 401
        http.headers["Authorization"] = f"Bearer {answer['token']}"
        assert values(http.post("/v1/jobs?wait=60", json=job).json()) == [10]
        (worker,) = psutil.Process(child.pid).children(recursive=True)
    assert child.returncode == 0
    assert not worker.is_running()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["here.zarr", "tmp"]
    assert not list((tmp_path / "tmp").glob("treefold*"))


def test_an_embedded_service_reports_a_bad_start(tmp_path):
    child, answer = embedded(tmp_path, workers=-1)
    with child:
        assert answer["error"]["code"] == "invalid_request"
    assert child.returncode == 1
