"""The parts of docs/deployment.md that can run without Docker or Kubernetes."""

import subprocess
from contextlib import ExitStack

import httpx
import pytest

import treefold
from tests.deploy.tools import REPOSITORY, bare_environment, run
from tests.support.docs import examples
from tests.support.servers import HOST, TOKEN, eventually, free_port


@pytest.mark.parametrize("heading", ["Several machines", "A Dask cluster that you already run"])
def test_the_commands_make_a_cluster(heading, tmp_path, data, exact_sum):
    [example] = (each for each in examples("docs/deployment.md", "sh") if each.heading == heading)
    scheduler_port, url = free_port(), f"http://{HOST}:{(api_port := free_port())}"
    local = {"head": HOST, "0.0.0.0": HOST, "8786": scheduler_port, "8788": free_port(), "/data": data}
    local |= {"tls://head:8786": f"tls://{HOST}:{scheduler_port}", "http://127.0.0.1:8000": url}
    local |= dict.fromkeys(("s3://scratch/treefold", "/scratch/treefold"), tmp_path / "storage")
    local |= {"TOKEN": TOKEN, "first.npy": "values.npy"}
    certs, *commands = ([str(local.get(word, word)) for word in words] for words in example.commands())
    env = bare_environment() | {"HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    env |= {"TREEFOLD_TOKEN": TOKEN, "TREEFOLD_HOST": HOST}

    run(*certs, cwd=tmp_path, env=env)
    with ExitStack() as stack:
        for command in commands[:3]:
            if command[:2] == ["dask", "worker"]:
                command += ["--host", HOST, "--no-nanny"]
            port = {"TREEFOLD_PORT": str(api_port if "serve" in command else scheduler_port)}
            process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, env=env | port))
            stack.callback(process.kill)
        eventually(lambda: httpx.get(f"{url}/readyz", trust_env=False, verify=False).is_success, 120)
        for command in commands[3:]:
            assert "mean" in run(*command, cwd=tmp_path, env=env)
        with treefold.Client(url, token=TOKEN) as client:
            assert client.reduce("values.npy", "sum")["sum"] == exact_sum


def test_the_sizing_projection_follows_the_plan_and_the_rate():
    from benchmarks import sizing

    plan = sizing.plan_for({"op": "mean"}, 10**11, (720, 1440))
    assert plan.bytes_read == pytest.approx(10**11, rel=0.05)  # It comes from a sample of the leaves.
    alone = plan.bytes_read / 0.5e9
    assert sizing.seconds(plan, cores=1, rate=0.5) == pytest.approx(alone)
    assert alone / 8 <= sizing.seconds(plan, cores=8, rate=0.5) < alone / 7.5
    assert sizing.seconds(plan, cores=10**6, rate=1000) == plan.tasks * sizing.SCHEDULER_SECONDS_PER_TASK
    [table] = sizing.TABLE.findall((REPOSITORY / "docs/deployment.md").read_text())
    assert all(f"| {size} | {job} |" in table for size in sizing.SOURCES for job in sizing.JOBS)
