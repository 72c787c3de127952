"""An S3 server on loopback, in a process of its own.

with running_s3() as server:                  # or import the `s3_server` and `s3` fixtures
    os.environ.update(server.environment)     # before starting any process that should use it
    url = server.new_bucket()
    server.upload(tmp_path / "a.zarr", f"{url}/a.zarr")
"""

import secrets
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest
from obstore.store import S3Store

_KEY = "testing"
_SERVER = """
import logging, sys
from moto.server import ThreadedMotoServer
logging.disable(logging.CRITICAL)
server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
server.start()
print(server.get_host_and_port()[1], flush=True)
sys.stdin.read()
"""


def environment_for(endpoint: str) -> dict[str, str]:
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": _KEY,
        "AWS_SECRET_ACCESS_KEY": _KEY,
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "127.0.0.1",
    }


@dataclass(frozen=True)
class S3Server:
    endpoint: str
    process: subprocess.Popen

    @property
    def environment(self) -> dict[str, str]:
        return environment_for(self.endpoint)

    def new_bucket(self) -> str:
        """Make an empty bucket, and give its URL."""
        name = f"bucket-{secrets.token_hex(4)}"
        httpx.put(f"{self.endpoint}/{name}", trust_env=False, timeout=60).raise_for_status()
        return f"s3://{name}"

    def upload(self, path: Path, url: str) -> str:
        """Copy a file or a folder to `url`."""
        bucket, _, key = url.removeprefix("s3://").partition("/")
        store = S3Store(
            bucket,
            endpoint=self.endpoint,
            access_key_id=_KEY,
            secret_access_key=_KEY,
            client_options={"allow_http": True},
        )
        if path.is_file():
            store.put(key, path.read_bytes())
        for file in filter(Path.is_file, path.rglob("*")):
            store.put(f"{key}/{file.relative_to(path)}".lstrip("/"), file.read_bytes())
        return url

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()


@contextmanager
def running_s3() -> Iterator[S3Server]:
    command = [sys.executable, "-c", _SERVER]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield S3Server(f"http://127.0.0.1:{int(process.stdout.readline())}", process)
        finally:
            process.kill()


@pytest.fixture(scope="session")
def s3_server() -> Iterator[S3Server]:
    with running_s3() as server:
        yield server


@pytest.fixture
def s3(s3_server: S3Server, monkeypatch: pytest.MonkeyPatch) -> S3Server:
    """The server, with this process's AWS_* variables pointing at it."""
    monkeypatch.delenv("AWS_ENDPOINT_URL_S3", raising=False)
    for name, value in s3_server.environment.items():
        monkeypatch.setenv(name, value)
    return s3_server
