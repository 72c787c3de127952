"""Keeps the names that modules were released under importable after a move."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    **{
        f"treefold_workers.{name}": f"treefold_workers.data.{name}"
        for name in ("storage", "sources", "results")
    },
    **{
        f"treefold_workers.{name}": f"treefold_workers.compute.{name}"
        for name in ("compiler", "devices", "kernels")
    },
}


def present_name(name: str) -> str | None:
    package = ".".join(name.split(".")[:2])
    return name.replace(package, MOVED[package], 1) if package in MOVED else None


class FormerNames(MetaPathFinder, Loader):
    """A former name gives the same module object, so that a format registered through it is seen."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return ModuleSpec(name, self) if present_name(name) else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(present_name(module.__name__) or module.__name__)
