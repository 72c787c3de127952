"""An embedded service takes longest to start, so it is spawned before the flags are even parsed."""

import os

from treefold._local import EmbeddedService

_spawned: list[EmbeddedService] = []


def spawn_if_likely(arguments: list[str]) -> None:
    """A wrong guess costs little: a service that is never configured is ended at exit."""
    flags = {argument.partition("=")[0] for argument in arguments}
    is_elsewhere = flags & {"--url", "--help", "-h"} or os.environ.get("TREEFOLD_URL")
    if arguments[:1] in (["reduce"], ["submit"]) and not is_elsewhere:
        _spawned.append(EmbeddedService())


def embedded_service() -> EmbeddedService:
    return _spawned.pop() if _spawned else EmbeddedService()
