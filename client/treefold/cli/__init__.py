"""The `treefold` command."""

import os
import sys
from collections.abc import Callable
from functools import partial

from treefold.cli._printing import complain
from treefold_engine.errors import TreefoldError

__all__ = ["main"]


def main(arguments: list[str] | None = None) -> None:
    """Without `arguments` it takes this process's, and the process is the command's alone."""
    command = partial(_status_of, partial(_run, arguments))
    if arguments is None and _reads_files_here(sys.argv[1:]):
        from treefold.cli._guard import run_guarded

        sys.exit(_status_of(partial(run_guarded, command)))
    sys.exit(command())


def _reads_files_here(arguments: list[str]) -> bool:
    flags = {argument.partition("=")[0] for argument in arguments}
    is_elsewhere = "--url" in flags or os.environ.get("TREEFOLD_URL")
    return arguments[:1] in (["reduce"], ["submit"], ["info"]) and not is_elsewhere


def _run(arguments: list[str] | None) -> None:
    from treefold.cli._app import app

    app(arguments, prog_name="treefold")


def _status_of(run: Callable[[], None]) -> int:
    try:
        run()
    except SystemExit as exit:
        return int(exit.code or 0)
    except TreefoldError as error:
        return _fail(error.code, error.detail)
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if os.environ.get("TREEFOLD_DEBUG"):
            raise
        return _fail("internal", _unexpected(error))
    return 0


def _unexpected(error: Exception) -> str:
    cause = f" ({error.strerror})" if isinstance(error, OSError) and error.strerror else ""
    return f"The command met an unexpected error{cause}. Set TREEFOLD_DEBUG=1 to see where."


def _fail(code: str, detail: str) -> int:
    complain(f"error ({code}): {detail}")
    return 1
