"""Waiting as long as a web server asks, in `Retry-After` or in the IETF's `RateLimit`."""

from __future__ import annotations

import re
from contextlib import suppress
from time import monotonic
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from treefold_workers.backoff import pause
from treefold_workers.storage.retrying import LONGEST_WAIT_SECONDS

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse

_USED_UP = re.compile(r"\b(?:r|remaining)\s*=\s*0\b")
_SECONDS_LEFT = re.compile(r"\b(?:t|reset)\s*=\s*(\d{1,9})\b")
_renewals: dict[str, float] = {}
"""When each host whose quota is used up grants the next."""


def asked_to_wait(answer: BaseHTTPResponse) -> float:
    from urllib3 import Retry
    from urllib3.exceptions import InvalidHeader

    with suppress(InvalidHeader):
        if (seconds := Retry().get_retry_after(answer)) is not None:
            return seconds
    return _until_renewal(answer)


def note_quota(url: str, answer: BaseHTTPResponse) -> None:
    if 0 < (seconds := _until_renewal(answer)) <= LONGEST_WAIT_SECONDS:
        _renewals[urlsplit(url).netloc] = monotonic() + seconds


def wait_for_quota(url: str) -> None:
    if renewal := _renewals.get(urlsplit(url).netloc):
        pause(renewal - monotonic())


def _until_renewal(answer: BaseHTTPResponse) -> float:
    """The header lists quotas, as in `"resolvers";r=0;t=55`. Earlier drafts had one, in full words."""
    header = answer.headers.get
    quotas = header("RateLimit") or f"r={header('RateLimit-Remaining')};t={header('RateLimit-Reset')}"
    each = quotas.split(",") if ";" in quotas else [quotas]
    used_up = (_SECONDS_LEFT.search(quota) for quota in each if _USED_UP.search(quota))
    return max((float(found[1]) for found in used_up if found), default=0.0)
