"""The child process behind `treefold.local()`.

It reads one line of settings as JSON, answers with one line that holds `url` and `token` or an `error`, and
ends when its standard input closes.
"""

import gc
import json
import os
import sys
from typing import Any

from treefold_engine.errors import TreefoldError


def main() -> None:
    gc.disable()  # Until the imports are done.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever a library prints must not pass for the answer.

    def answer(**fields: Any) -> None:
        print(json.dumps(fields), file=answers, flush=True)

    from treefold_service.server import run
    from treefold_service.settings import load_private_settings
    from treefold_service.state import new_token

    os.environ.setdefault("TREEFOLD_LOG_LEVEL", "warning")
    given = {
        name: value for name, value in json.loads(sys.stdin.readline() or "{}").items() if value is not None
    }
    given = {"port": 0, "token": new_token(), **given}
    try:
        settings = load_private_settings(**given)
        state = settings.state if "state" in given else None
        run(settings, state, lambda url, _: answer(url=url, token=given["token"]), embedded=True)
    except TreefoldError as error:
        answer(error={"code": error.code, "detail": error.detail})
        os._exit(1)
    os._exit(0)  # Nothing is left to save, and the interpreter's own clean-up takes a quarter of a second.


if __name__ == "__main__":
    main()
