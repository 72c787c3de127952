"""What one caller does in bulk, or badly, holds up nobody else."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest

from tests.service.rig import SMALL, faulty, npy, refusal, values
from tests.support.servers import HOST, eventually
from treefold_service.jobs.uploads import MOST_AT_ONCE, PIECE_BYTES


def send(service, stack, request, length=0, body=b""):
    """A request that is left open."""
    connection = stack.enter_context(socket.create_connection((HOST, service.port), timeout=60))
    headers = f"Host: {HOST}\r\nAuthorization: Bearer {service.token}\r\nContent-Length: {length}"
    connection.sendall(f"{request} HTTP/1.1\r\n{headers}\r\n\r\n".encode() + body)
    return connection


def test_stalled_uploads_keep_nobody_out(team, bob):
    def drafts():
        return len(list(team.state.glob("storage/uploads/.*")))

    def upload(http):
        return http.post("/v1/uploads", content=npy(np.arange(3)), timeout=20)

    whole = npy(np.zeros(PIECE_BYTES // 4))
    with ExitStack() as stack:
        for _ in range(70):
            send(team, stack, "POST /v1/uploads", len(whole), whole[:PIECE_BYTES])
        eventually(lambda: drafts() == 70)
        assert upload(bob).status_code == upload(team.http).status_code == 201
        for _ in range(MOST_AT_ONCE):  # Some are turned away while a probe below holds a place.
            send(team, stack, "POST /v1/uploads", len(whole))
        eventually(lambda: upload(team.http).status_code != 201)
        assert str(MOST_AT_ONCE) in refusal(upload(team.http), 429, "busy")
        assert upload(bob).status_code == 201
    eventually(lambda: not drafts() and upload(team.http).status_code == 201)


def test_a_crowd_of_pictures_leaves_the_service_ready(team, bob):
    job = {"source": SMALL, "op": "sum", "axis": 0}
    ours, theirs = team.submit(60, **job), bob.post("/v1/jobs?wait=60", json=job).json()
    with ExitStack() as stack, ThreadPoolExecutor(1) as pool:
        before = pictures_sent(team)
        for _ in range(70):
            send(team, stack, f"GET /v1/jobs/{ours['id']}/outputs/sum?format=png")
        picture = pool.submit(bob.get, f"/v1/jobs/{theirs['id']}/outputs/sum?format=png")
        while not picture.done():
            assert team.http.get("/readyz").status_code == 200
        assert picture.result().content.startswith(b"\x89PNG")
        assert values(team.submit(60, **job)) == [[4, 6]]
        assert pictures_sent(team) - before < 60, "the other caller waited for the crowd"


def pictures_sent(service):
    counted = 'treefold_http_requests_total{route="/v1/jobs/{id}/outputs/{name:path}",status="200"}'
    lines = service.http.get("/metrics").text.splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(counted))


@pytest.mark.parametrize(("fault", "code"), [("bottomless", "internal"), ("awkward", "storage_failed")])
def test_a_failure_that_cannot_be_pickled_still_ends_its_job(team, fault, code):
    job = team.submit(30, source=SMALL, op=faulty(fault))
    assert (job["status"], job["error"]["code"]) == ("failed", code)


def test_an_output_that_is_too_deep_is_refused(team):
    response = team.http.post(
        "/v1/jobs", json={"source": SMALL, "op": "sum", "output": "a/" * 1500 + "o.zarr"}
    )
    assert "limit is 100" in refusal(response, 413, "too_large")
