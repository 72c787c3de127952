"""Trying again, after pauses that double."""

from collections.abc import Callable
from time import sleep
from typing import TypeVar

T = TypeVar("T")
E = TypeVar("E", bound=Exception)


def with_backoff(
    attempt: Callable[[], T],
    failure: type[E],
    pause_after: Callable[[E, float], float],
    first: float,
    longest: float,
) -> T:
    """`pause_after` takes a failure and the backoff. It gives the seconds to wait, or raises to give up."""
    backoff = first
    while True:
        try:
            return attempt()
        except failure as error:
            pause = pause_after(error, backoff)
        sleep(pause)
        backoff = min(2 * backoff, longest)
