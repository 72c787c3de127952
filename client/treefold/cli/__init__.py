"""The `treefold` command."""

import os
import sys
from typing import NoReturn

from treefold.cli._head_start import spawn_if_likely
from treefold.cli._printing import complain
from treefold_engine.errors import TreefoldError

__all__ = ["main"]


def main(arguments: list[str] | None = None) -> None:
    try:
        spawn_if_likely(sys.argv[1:] if arguments is None else arguments)
        from treefold.cli._app import app

        app(arguments, prog_name="treefold")
    except TreefoldError as error:
        _fail(error.code, error.detail)
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        if os.environ.get("TREEFOLD_DEBUG"):
            raise
        _fail("internal", _unexpected(error))


def _unexpected(error: Exception) -> str:
    cause = f" ({error.strerror})" if isinstance(error, OSError) and error.strerror else ""
    return f"The command met an unexpected error{cause}. Set TREEFOLD_DEBUG=1 to see where."


def _fail(code: str, detail: str) -> NoReturn:
    complain(f"error ({code}): {detail}")
    sys.exit(1)
