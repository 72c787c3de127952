"""Why a request failed, and whether to send it again."""

import random
from collections.abc import Callable
from http.client import responses
from time import monotonic
from typing import TypeVar

from treefold_workers.backoff import with_backoff

TRIES = 3
"""For a request that timed out or broke off. Counted and not timed, since one try may take a minute."""
PATIENCE_SECONDS = 90.0
"""For a server that is busy. A store takes about a minute to scale up to a new load."""
LONGEST_WAIT_SECONDS = 360.0
"""That a server may ask for. Hugging Face counts requests in windows of five minutes."""
_WAITS = 3
"""Patience lasts at least this many of them, since other workers may use up the next window first."""
_FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 8.0
_BUSY = {408, 429, 500, 502, 503, 504}
DENIED = {401, 403}

AnswerT = TypeVar("AnswerT")


class RequestFailed(Exception):
    """Its `reason` is in our own words, since a library's or a server's may quote credentials."""

    def __init__(self, reason: str, status: int | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.status = status


class Interrupted(RequestFailed):
    """No answer, or part of one."""


class Busy(RequestFailed):
    asked_to_wait = 0.0


class Withheld(RequestFailed):
    """A refusal that some servers also give for a file that they lack."""


def timed_out(server: str) -> Interrupted:
    return Interrupted(f"{server} did not answer in time, in {TRIES} tries. Try again later.")


def broke_off(server: str) -> Interrupted:
    return Interrupted(f"{server} broke off its answer, in {TRIES} tries. Try again later.")


def refusal(server: str, status: int, code: str, credentials: str) -> RequestFailed:
    """`code` is the server's name for the error, if it gave one. `credentials` says where ours come from."""
    answer = f"{status} {code or responses.get(status, '')}".strip()
    if status in _BUSY:
        return Busy(f"{server} is busy or failing ({answer}), and retries did not help. Try later.", status)
    if "Expired" in code:
        return RequestFailed(f"the credentials have expired ({answer}). Renew {credentials}.", status)
    if status in DENIED:
        remedy = f"Check that {credentials} allow it and have not expired."
        return Withheld(f"{server} denied access ({answer}). {remedy}", status)
    return RequestFailed(f"{server} refused the request ({answer}). Check the URL and {credentials}.", status)


def retried(send: Callable[[], AnswerT]) -> AnswerT:
    start, patience, interruptions = monotonic(), PATIENCE_SECONDS, 0

    def pause_after(failure: RequestFailed, backoff: float) -> float:
        nonlocal patience, interruptions
        interruptions += isinstance(failure, Interrupted)
        asked = failure.asked_to_wait if isinstance(failure, Busy) else 0.0
        if asked > LONGEST_WAIT_SECONDS:
            raise RequestFailed(f"the server asks for a wait of {asked / 60:,.0f} minutes. Try again then.")
        patience = max(patience, _WAITS * asked)
        is_patient = isinstance(failure, Busy) and monotonic() + asked <= start + patience
        if not is_patient and (not isinstance(failure, Interrupted) or interruptions == TRIES):
            raise failure
        # So that the requests of one job do not return together.
        return max(backoff, asked) + backoff * random.uniform(0, 0.25)

    return with_backoff(send, RequestFailed, pause_after, _FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)
