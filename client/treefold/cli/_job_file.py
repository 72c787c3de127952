"""A job file, as editors save them: UTF-8, UTF-16 or UTF-32, with or without a byte-order mark."""

import sys
from pathlib import Path
from typing import Any

from treefold_engine.errors import brief, invalid
from treefold_engine.json_text import decode_json


def read_job_file(path: str) -> dict[str, Any]:
    name = "Standard input" if path == "-" else path
    try:
        content = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    except OSError as error:
        raise invalid(f"Cannot read the job file {path}: {error.strerror}.") from None
    job = decode_json(content, name)
    if not isinstance(job, dict):
        raise invalid(f"{name} must hold one JSON object with a job's fields, not {brief(job)}.")
    return job
