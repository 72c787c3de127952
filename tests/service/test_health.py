"""`treefold health` on a service."""

import subprocess
import sys

import pytest

from treefold_engine.errors import TreefoldError
from treefold_service.cluster.health import check_health


@pytest.mark.parametrize("path", ["", "/readyz"])
def test_it_needs_neither_dask_nor_a_test_dependency(service, path):
    program = "import sys; sys.modules.update(httpx=None, dask=None); from treefold.cli import main; main()"
    command = [sys.executable, "-c", program, "health", service.url + path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (0, "ok\n"), done.stderr


def test_an_error_is_not_health(service):
    with pytest.raises(TreefoldError, match="is not healthy: it answers 404"):
        check_health(f"{service.url}/elsewhere")
