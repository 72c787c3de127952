"""Lets threads import lazily without tripping over each other.

Python locks each module on its own. Two threads that enter one package's cycle of imports from different ends
deadlock, and Python breaks that by failing one of them or handing it a half-made module. Workers load their
readers' libraries on first use, from many threads, so a fresh one under load meets this.
"""

import importlib._bootstrap
import sys
import threading
from functools import cache
from typing import Any


@cache
def one_thread_at_a_time() -> None:
    """Python has no public hook around a whole import. Where this private one is gone, nothing changes."""
    machinery: Any = importlib._bootstrap
    find_and_load = getattr(machinery, "_find_and_load", None)
    if find_and_load is None:
        return
    turn = threading.RLock()

    def in_turn(name: str, *arguments: Any, **options: Any) -> Any:
        if name in sys.modules:
            return find_and_load(name, *arguments, **options)
        with turn:
            return find_and_load(name, *arguments, **options)

    machinery._find_and_load = in_turn
