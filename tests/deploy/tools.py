"""What these tests need from the machine. Its lack skips a test, except in CI."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any, NoReturn

import pytest

REPOSITORY = Path(__file__).parents[2]
TREEFOLD = Path(sys.executable).with_name("treefold")


def unavailable(reason: str) -> NoReturn:
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def program(name: str) -> str:
    return shutil.which(name) or unavailable(f"{name} is not on PATH; .ci/install-deploy-tools installs it")


def run(*command: Any, **options: Any) -> str:
    """The standard output of a command that must succeed."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == 0, f"{command} failed:\n{done.stdout}{done.stderr}"
    return done.stdout


def bare_environment() -> dict[str, str]:
    """None of the developer's settings, credentials or proxies."""
    return {"PATH": f"{TREEFOLD.parent}{os.pathsep}{os.environ['PATH']}"}
