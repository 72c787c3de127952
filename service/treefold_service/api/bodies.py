"""JSON in and out: bounded before it is parsed, and valid whatever it holds."""

import asyncio
import json
import math
from collections.abc import Mapping
from typing import Any

from fastapi import Request, Response

from treefold_engine.errors import human_bytes, invalid, too_large
from treefold_engine.json_text import decode_json
from treefold_service.jobs.intake import Submission
from treefold_service.settings import Settings

# Parsing this much takes less time than handing it to a thread.
LARGEST_PARSED_ON_LOOP = 16 * 1024
BODY_SECONDS = 120


def declared_length(request: Request) -> int:
    text = request.headers.get("content-length", "")
    return int(text) if text.isdecimal() else 0


async def read_submission(request: Request, settings: Settings) -> Submission:
    body = await _read(request, settings.max_body_bytes)

    def parse() -> Submission:
        return Submission.of(decode_json(body, "The body", settings.max_nesting))

    return parse() if len(body) <= LARGEST_PARSED_ON_LOOP else await asyncio.to_thread(parse)


async def read_json(request: Request, settings: Settings) -> Any:
    return await asyncio.to_thread(
        decode_json, await _read(request, settings.max_body_bytes), "The body", settings.max_nesting
    )


async def _read(request: Request, limit: int) -> bytes:
    def check(size: int) -> None:
        if size > limit:
            raise too_large(
                f"The body has at least {human_bytes(size)}, and the limit is {human_bytes(limit)}. "
                "Send large arrays to /v1/uploads, and name the upload in the job."
            )

    check(declared_length(request))
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for piece in request.stream():
                body += piece
                check(len(body))
    except TimeoutError:
        raise invalid(f"The body did not arrive within {BODY_SECONDS} s. Send it again.") from None
    return bytes(body)


def encode(content: Any) -> str:
    try:
        return json.dumps(content, allow_nan=False)
    except ValueError:
        return json.dumps(_finite(content))


def _finite(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    return [_finite(item) for item in value] if isinstance(value, list | tuple) else value


def json_response(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(encode(content), status, headers, "application/json")
