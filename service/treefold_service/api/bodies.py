"""JSON in and out: bounded before it is parsed, and valid whatever it holds."""

import asyncio
import itertools
import json
import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

from fastapi import Request, Response

from treefold_engine.errors import brief, human_bytes, invalid, too_large
from treefold_service.jobs.intake import Submission
from treefold_service.settings import Settings

# Parsing this much takes less time than handing it to a thread.
LARGEST_PARSED_ON_LOOP = 16 * 1024
BODY_SECONDS = 120

_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_DEPTH_CHANGE = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}


def declared_length(request: Request) -> int:
    text = request.headers.get("content-length", "")
    return int(text) if text.isdecimal() else 0


async def read_submission(request: Request, settings: Settings) -> Submission:
    body = await _read(request, settings.max_body_bytes)

    def parse() -> Submission:
        return Submission.of(decode(body, settings.max_nesting))

    return parse() if len(body) <= LARGEST_PARSED_ON_LOOP else await asyncio.to_thread(parse)


async def read_json(request: Request, settings: Settings) -> Any:
    return await asyncio.to_thread(
        decode, await _read(request, settings.max_body_bytes), settings.max_nesting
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


def decode(body: bytes, max_nesting: int) -> Any:
    """JSON as people save it: UTF-8, -16 or -32, with or without a byte-order mark."""
    try:
        text = body.decode(json.detect_encoding(body))
        if (depth := _depth(text.encode())) > max_nesting:
            raise too_large(f"The body nests {depth} deep, and the limit is {max_nesting}. Flatten it.")
        value = json.loads(text, object_pairs_hook=_object)
        if "\\u" in text:
            json.dumps(value, ensure_ascii=False).encode()  # Fails on half of a surrogate pair.
    except UnicodeError:
        raise invalid("The body holds bytes or escapes that are no Unicode text. Save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise invalid(f"The body is not valid JSON: {error.msg.removesuffix(' at')} at {place}.") from None
    except ValueError:
        raise invalid(
            "The body holds a whole number with thousands of digits. Write it as a float."
        ) from None
    return value


def _depth(text: bytes) -> int:
    outside_strings = b"".join(text.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"')[::2])
    changes = map(_DEPTH_CHANGE.__getitem__, outside_strings.translate(None, _NOT_BRACKETS))
    return max(itertools.accumulate(changes), default=0)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise invalid(f"The key {brief(key)} appears twice in one object. Keep one.", key[:100])
    return result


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
