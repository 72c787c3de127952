"""Runs one function in a process of its own, to learn whether it is what kills workers."""

import os
import pickle
import resource
import subprocess
import sys
from collections.abc import Callable
from typing import Any


class CrashError(Exception):
    """The function ended its process."""


def run_isolated(seconds: float, memory_limit: int, function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            input=pickle.dumps((memory_limit, function, arguments)),
            stdout=subprocess.PIPE,
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        raise CrashError("it hung") from None
    if child.returncode:
        raise CrashError(f"exit status {child.returncode}")
    result, error = pickle.loads(child.stdout)
    if error:
        raise error
    return result


def _main() -> None:
    answer = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not land in the answer.
    memory_limit, function, arguments = pickle.load(sys.stdin.buffer)
    if memory_limit and resource.getrlimit(resource.RLIMIT_DATA)[1] == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_DATA, (memory_limit, memory_limit))
    outcome: tuple[Any, Exception | None]
    try:
        outcome = (function(*arguments), None)
    except Exception as error:
        outcome = (None, error)
    with answer:
        pickle.dump(outcome, answer)
    os._exit(0)


if __name__ == "__main__":
    _main()
