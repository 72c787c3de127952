"""Nobody is let in: tokens, other callers' things, the roots, and web pages."""

import stat

import numpy as np
import pytest

from tests.service.rig import SMALL, npy, refusal, values
from tests.support.servers import ServiceProcess
from treefold_engine.errors import TreefoldError
from treefold_service.api.callers import read_token_file


@pytest.mark.parametrize("token", [None, "ann", "ann-secre", "ann-secret2", "secret"])
def test_every_route_but_health_wants_a_token(team, token):
    stranger = team.as_caller(token)
    for path, operations in team.http.get("/openapi.json").json()["paths"].items():
        for method in operations:
            response = stranger.request(method, path)
            if path in ("/healthz", "/readyz"):
                assert response.status_code == 200
            else:
                refusal(response, 401, "unauthorized")
                assert response.headers["www-authenticate"] == "Bearer"


def test_a_caller_cannot_reach_another_s_jobs_or_uploads(team, bob, rig):
    gate = rig.gate()
    finished = team.submit(60, source=SMALL, op="sum")
    running = team.submit(source=SMALL, op=gate.op)
    upload = team.http.post("/v1/uploads", content=npy([1, 2])).json()["id"]
    for job in (finished, running):
        for route in ("GET ", "GET /events", "GET /outputs", "GET /outputs/sum", "POST /cancel", "DELETE "):
            method, rest = route.split(" ")
            refusal(bob.request(method, f"/v1/jobs/{job['id']}{rest}"), 404, "not_found")
        assert job["id"] not in bob.get("/v1/jobs?limit=1000").text
    refusal(bob.delete(f"/v1/uploads/{upload}"), 404, "not_found")
    labelled = {"data": [1, 2], "dims": ["x"], "coords": {"x": {"upload": upload}}}
    for source in ({"job": finished["id"]}, {"upload": upload}, labelled):
        for fields in (
            {"source": source},
            {"weights": source},
            {"where": source},
            {"groupby": {"labels": source}},
        ):
            refusal(bob.post("/v1/plans", json={"source": SMALL, "op": "sum"} | fields), 404, "not_found")
    gate.open()
    assert values(team.job(running, 60)) == [10]


def test_an_output_stays_its_caller_s_after_its_job_is_gone(team, bob):
    request = {"source": SMALL, "op": "sum", "output": "ann.zarr"}
    job = team.submit(60, **request)
    assert team.http.delete(f"/v1/jobs/{job['id']}").is_success
    for fields in ({}, {"overwrite": True}, {"output": "ann.zarr/sum", "overwrite": True}):
        refusal(bob.post("/v1/jobs", json=request | fields), 403, "forbidden")
    assert values(team.submit(60, **request, overwrite=True)) == [10]


def test_the_state_folder_stays_closed_under_a_root(team, bob):
    job = team.submit(60, source=SMALL, op="sum")
    (result,) = team.state.glob(f"storage/results/{job['id']}*")
    refusal(bob.post("/v1/jobs", json={"source": str(result), "op": "sum"}), 403, "forbidden")
    refusal(bob.get("/v1/files", params={"uri": str(result.parent)}), 403, "forbidden")
    overwrite = {"source": SMALL, "op": "sum", "output": str(result), "overwrite": True}
    refusal(bob.post("/v1/jobs", json=overwrite), 403, "forbidden")


def test_the_roots_hold_for_every_field_that_names_a_location(team, rig):
    beside = rig.root.with_name("root-private")
    beside.mkdir()
    np.save(beside / "a.npy", np.ones((2, 2), int))
    (rig.root / "link").symlink_to(beside)
    for uri in (f"{beside}/a.npy", "../root-private/a.npy", "link/a.npy", "link/*.npy", "../*/a.npy"):
        for fields in (
            {"source": uri},
            {"source": [SMALL, {"uri": [uri]}], "op": "cov"},
            {"weights": uri},
            {"where": uri},
            {"groupby": {"labels": uri}},
            {"output": uri},
        ):
            refusal(
                team.http.post("/v1/jobs", json={"source": SMALL, "op": "sum"} | fields), 403, "forbidden"
            )
        refusal(team.http.get("/v1/sources", params={"uri": uri}), 403, "forbidden")


def test_tokens_are_never_logged(team):
    team.as_caller("a-wrong-secret").get("/v1/jobs")
    team.submit(60, source=SMALL, op="sum")
    assert "-secret" not in team.log.read_text()


def test_a_generated_token_is_private_printed_and_kept(tmp_path):
    with ServiceProcess(tmp_path, token=None) as service:
        service.ready()
        token = (service.state / "token").read_text().strip()
        assert stat.S_IMODE((service.state / "token").stat().st_mode) == 0o600
        assert f"{service.url}/#token={token}" in service.log.read_text()
        refusal(service.http.get("/v1/jobs"), 401, "unauthorized")
        service.kill()
        service.start()
        assert service.ready().as_caller(token).get("/v1/jobs").status_code == 200


def test_without_auth_foreign_hosts_and_origins_are_refused(tmp_path):
    with ServiceProcess(tmp_path, token=None, no_auth=True) as service:
        service.ready()
        for headers in ({}, {"Origin": service.url}, {"Host": "localhost:1"}, {"Host": "[::1]:1"}):
            assert service.http.get("/v1/jobs", headers=headers).status_code == 200
        for headers in (
            {"Host": "pages.example"},
            {"Host": "127.0.0.1.example"},
            {"Host": "["},
            {"Origin": "http://pages.example"},
            {"Origin": "http://127.0.0.1:1"},
            {"Origin": "null"},
            {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "no-cors"},
        ):
            refusal(service.http.get("/v1/jobs", headers=headers), 403, "forbidden")


@pytest.mark.parametrize("text", ["", "hunter2", "ann:", "ann:hunter2\nbob:hunter2"])
def test_a_bad_token_file_is_refused_without_quoting_it(tmp_path, text):
    (tmp_path / "tokens").write_text(text)
    with pytest.raises(TreefoldError) as refused:
        read_token_file(tmp_path / "tokens")
    assert "hunter2" not in refused.value.detail
