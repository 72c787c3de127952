"""Modules stay importable under the names that they were released with."""

from importlib import import_module

import pytest


@pytest.mark.parametrize(
    ("former", "present"),
    [
        ("sources.formats.container", "data.sources.formats.container"),
        ("results", "data.results"),
        ("storage.local", "data.storage.local"),
        ("compiler.loop", "compute.compiler.loop"),
        ("devices.cpu", "compute.devices.cpu"),
        ("kernels", "compute.kernels"),
    ],
)
def test_a_former_name_gives_the_same_module(former, present):
    module = import_module(f"treefold_workers.{former}")
    assert module is import_module(f"treefold_workers.{present}")
    assert module.__spec__.name == f"treefold_workers.{present}"


def test_a_name_that_never_was_is_not_found():
    with pytest.raises(ModuleNotFoundError):
        import_module("treefold_workers.sources.nothing")
