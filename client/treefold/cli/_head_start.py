"""An embedded service takes longest to start, so it is spawned before the flags are even parsed."""

import os

from treefold._local import EmbeddedService

_spawned: list[EmbeddedService] = []


def spawn_if_likely(arguments: list[str]) -> None:
    """A wrong guess costs little: a service that is never configured is ended at exit."""
    flags = {argument.partition("=")[0] for argument in arguments}
    is_elsewhere = "--url" in flags or os.environ.get("TREEFOLD_URL")
    runs_here = arguments[:1] == ["demo"] or (arguments[:1] in (["reduce"], ["submit"]) and not is_elsewhere)
    if runs_here and not flags & {"--help", "-h"}:
        _spawned.append(EmbeddedService())


def embedded_service() -> EmbeddedService:
    return _spawned.pop() if _spawned else EmbeddedService()
