"""A job file, as editors save them: UTF-8, UTF-16 or UTF-32, with or without a byte-order mark."""

import json
import sys
from pathlib import Path
from typing import Any

from treefold_engine.errors import brief, invalid


def read_job_file(path: str) -> dict[str, Any]:
    name = "Standard input" if path == "-" else path
    try:
        content = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    except OSError as error:
        raise invalid(f"Cannot read the job file {path}: {error.strerror}.") from None
    try:
        # A tool that does not expect a mark adds a second one, and old ones end a file with Ctrl-Z.
        text = content.decode(json.detect_encoding(content)).lstrip("\ufeff").rstrip("\x1a")
        job = json.loads(text.replace("\r\n", "\n").replace("\r", "\n"), object_pairs_hook=_once_each)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise invalid(f"{name}, line {line}, is not UTF-8 or UTF-16 text. Save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        near = error.doc[error.pos : error.pos + 20].partition("\n")[0]
        place = f"line {error.lineno}, column {error.colno}" + (f", at {near!r}" if near else "")
        raise invalid(f"{name} is not JSON: {error.msg} ({place}).") from None
    except (RecursionError, ValueError):
        raise invalid(f"{name} is nested too deeply, or holds a number with too many digits.") from None
    if not isinstance(job, dict):
        raise invalid(f"{name} must hold one JSON object with a job's fields, not {brief(job)}.")
    return job


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields:
            raise invalid(f"The job file gives {brief(key)} twice. Keep one.", key)
        fields[key] = value
    return fields
