"""The examples and the routes of the REST and operations pages."""

import json
import re
import shutil
import subprocess
import sys

import httpx
import numpy as np
import pytest

from tests.support.docs import examples
from tests.support.paths import REPOSITORY
from tests.support.servers import HOST, eventually, free_port


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not on PATH")
def test_the_curl_commands(service, tmp_path):
    np.save(tmp_path / "array.npy", np.arange(5))
    answers = []
    for example in examples("docs/rest.md", "sh")[1:]:
        ((program, *words),) = example.commands()
        words = [
            w.replace("$TOKEN", service.token).replace("http://127.0.0.1:8000", service.url) for w in words
        ]
        command = [program, "--disable", "--silent", "--noproxy", "*", *words]
        answers.append(json.loads(subprocess.check_output(command, cwd=tmp_path, timeout=90)))
    job, upload = answers
    assert (job["outputs"]["sum"]["values"], job["outputs"]["max"]["values"]) == ([4, 6], [3, 4])
    assert service.submit(60, source={"upload": upload["id"]}, op="sum")["outputs"]["sum"]["values"] == 10


def test_the_problem(service):
    (example,) = examples("docs/rest.md", "json")
    ours = service.http.post("/v1/jobs", content=b'{"op": "sum", "op": "max"}').json()
    shown = json.loads(example.code)
    assert ours["title"] in (shown["title"], "Unprocessable Content")  # Python 3.13's name for 422.
    assert ours | {"title": shown["title"]} == shown


def test_the_page_has_every_route_and_no_other(service):
    page = (REPOSITORY / "docs/rest.md").read_text(encoding="utf-8")
    paths = service.http.get("/openapi.json").json()["paths"]
    real = {(method.upper(), path) for path in paths for method in paths[path] if path.startswith("/v1")}
    assert set(re.findall(r"(?m)^\| `(\w+) (/v1[^?`]*)", page)) == real


@pytest.mark.parametrize("page", ["docs/rest.md", "docs/operations.md"])
def test_the_serve_command(page, tmp_path):
    ((_, *words),) = examples(page, "sh")[0].commands()
    port = str(free_port())
    words = [f".{word}" if word.startswith("/") else port if word == "8000" else word for word in words]
    for root in ("data", "results"):
        (tmp_path / root).mkdir()
    (tmp_path / "tokens").write_text("ada:secret\n")
    command = [sys.executable, "-m", "treefold", *words, "--host", HOST]
    if "--port" not in words:
        command += ["--port", port]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        try:
            assert eventually(lambda: httpx.get(f"http://{HOST}:{port}/readyz", trust_env=False).is_success)
        finally:
            process.terminate()
    assert process.returncode == 0
