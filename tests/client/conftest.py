from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.climate import write_climate
from treefold.cli import main


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def requests(client, monkeypatch):
    """The method and path of each request that the client sends."""
    sent, send = [], client._transport.send
    monkeypatch.setattr(client._transport, "send", lambda *a, **k: sent.append(a[:2]) or send(*a, **k))
    return sent


@pytest.fixture
def folder(root: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """The service's first root as the working folder, so that a relative path means the same to both."""
    write_climate(root)
    monkeypatch.chdir(root)
    return root


@pytest.fixture
def run(service, folder, monkeypatch, capsys) -> Callable[..., Outcome]:
    """The command line, in this process, on the shared service."""
    monkeypatch.setenv("TREEFOLD_URL", service.url)
    monkeypatch.setenv("TREEFOLD_TOKEN", service.token)

    def run(*arguments: object) -> Outcome:
        with pytest.raises(SystemExit) as exit:
            main([str(argument) for argument in arguments])
        return Outcome(exit.value.code, *capsys.readouterr())

    return run
