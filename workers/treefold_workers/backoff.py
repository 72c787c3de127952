"""Trying again, after pauses that double."""

from collections.abc import Callable
from time import sleep
from typing import TypeVar

from treefold_engine.arrays.progress import tick

_SECONDS_BETWEEN_TICKS = 30.0

T = TypeVar("T")
E = TypeVar("E", bound=Exception)


def pause(seconds: float) -> None:
    """A long one shows signs of life, or a file that is being opened would be taken to hang."""
    while seconds > _SECONDS_BETWEEN_TICKS:
        sleep(_SECONDS_BETWEEN_TICKS)
        tick()
        seconds -= _SECONDS_BETWEEN_TICKS
    if seconds > 0:
        sleep(seconds)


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
            seconds = pause_after(error, backoff)
        pause(seconds)
        backoff = min(2 * backoff, longest)
