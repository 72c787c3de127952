"""`treefold.local()` and the embedded command line, as real processes."""

import json
import os
import subprocess
import sys

import numpy as np
import psutil
import pytest
import xarray as xr

import treefold
from tests.support.servers import eventually, free_port

UNGUARDED_SCRIPT = """
import json, os, signal
import numpy as np, psutil, treefold

client = treefold.local()
np.save("data.npy", np.arange(10))
print("started")

signal.signal(signal.SIGINT, lambda *_: None)
os.killpg(0, signal.SIGINT)  # As a terminal sends Ctrl-C.
first = int(client.reduce("data.npy", "sum"))
os.mkdir("elsewhere")
os.chdir("elsewhere")
np.save("data.npy", np.arange(5))
second = int(client.reduce("data.npy", "sum"))
print(json.dumps([first, second, [child.pid for child in psutil.Process().children(recursive=True)]]))
"""


def python(*arguments, folder, **env):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("TREEFOLD_")}
    return subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=inherited | env,
        capture_output=True,
        text=True,
        timeout=120,
        start_new_session=True,
    )


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_an_unguarded_script_among_traps(tmp_path):
    work, scratch = tmp_path / "work", tmp_path / "scratch"
    for folder in (work, scratch):
        folder.mkdir()
    (tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    for module in ("dask", "fastapi", "treefold_service", "numpy"):
        (work / f"{module}.py").write_text("raise SystemExit('imported from the working folder')")
    nowhere = f"http://127.0.0.1:{free_port()}"
    done = python(tmp_path / "script.py", folder=work, TMPDIR=str(scratch), http_proxy=nowhere, no_proxy="")
    assert (done.returncode, done.stderr) == (0, "")
    started, report = done.stdout.splitlines()
    first, second, children = json.loads(report)
    assert (started, first, second) == ("started", 45, 10)
    assert len(children) >= 2
    eventually(lambda: not any(map(is_running, children)))
    assert list(scratch.iterdir()) == []


def test_roots_confine_it_and_results_outlive_it(tmp_path):
    np.save(tmp_path / "outside.npy", np.ones(3))
    (tmp_path / "root").mkdir()
    source = xr.DataArray(np.ones((2000, 2)), {"x": np.arange(2000) * 2}, ["x", "y"])
    with treefold.local(roots=tmp_path / "root", threads=1) as client:
        result = client.reduce(source, "sum", axis="y")
        with pytest.raises(treefold.TreefoldError) as caught:
            client.reduce(tmp_path / "outside.npy", "sum")
    assert caught.value.code == "forbidden"
    xr.testing.assert_equal(result.to_xarray()["sum"], source.sum("y"))
    with pytest.raises(treefold.TreefoldError, match="has been closed"):
        client.reduce(np.ones(3), "sum")


def test_a_bad_setting_is_named():
    with pytest.raises(treefold.TreefoldError, match="Did you mean 'workers'"):
        treefold.local(worker=2)


def test_an_embedded_command_writes_zarr(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(6.0).reshape(2, 3))
    done = python(
        "-m", "treefold", "reduce", "a.npy", "--op", "sum", "--axis", "-1", "-o", "b.zarr", folder=tmp_path
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert xr.open_zarr(tmp_path / "b.zarr")["sum"].values.tolist() == [3, 12]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.npy", "b.zarr"]


def test_an_embedded_command_keeps_its_input(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(6.0))
    done = python("-m", "treefold", "reduce", "a.npy", "--op", "sum", "-o", "./a.npy", folder=tmp_path)
    assert (done.returncode, done.stderr[:16]) == (1, "error (conflict)")
    assert np.load(tmp_path / "a.npy").shape == (6,)


def test_the_demo(tmp_path):
    done = python("-m", "treefold", "demo", folder=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert "Treefold 500,000" in done.stdout
    assert done.stdout.count("done in") == 6
    assert "2019   -0.80 K" in done.stdout
    assert list(tmp_path.iterdir()) == []


def test_serve_takes_flags_and_variables(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(6))
    port = free_port()
    command = [
        sys.executable,
        "-m",
        "treefold",
        "serve",
        "--root",
        ".",
        "--state",
        "state",
        "--max-rank",
        "1",
    ]
    env = {**os.environ, "TREEFOLD_PORT": str(port)}
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True) as server:
        try:
            link = next(word for line in server.stdout for word in line.split() if "#token=" in word)
            with treefold.Client(link) as client:
                assert client.url == f"http://127.0.0.1:{port}"
                assert client.reduce("a.npy", "sum")["sum"] == 15
                with pytest.raises(treefold.TreefoldError, match="limit"):
                    client.reduce(np.ones((2, 2)), "sum")
        finally:
            server.terminate()
    assert server.returncode == 0
