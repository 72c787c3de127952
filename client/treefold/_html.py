"""How jobs and results look in a notebook. Every text that comes from a job is escaped."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

from treefold_engine.errors import human_bytes


def progress_html(status: str, done: int, total: int, unit: str = "tasks") -> str:
    bar = f'<progress value="{done:d}" max="{max(total, 1):d}"></progress>'
    return f"{bar} {escape(status)}: {done:d} of {total:d} {unit}"


def job_html(record: dict[str, Any]) -> str:
    progress = record["progress"]
    plan = record.get("plan") or {}
    error = record.get("error")
    rows = []
    if "bytes_read" in plan:
        rows.append(("Reads", human_bytes(plan["bytes_read"])))
    if record.get("outputs"):
        rows.append(("Outputs", ", ".join(record["outputs"])))
    if error:
        rows.append(("Error", f"{error['detail']} ({error['code']})"))
    rows += [("Warning", warning) for warning in record.get("warnings") or ()]
    bar = progress_html(record["status"], progress["done"], progress["total"])
    return f"<div>{_title('Job', record['id'])}<br>{bar}{_table((), rows)}</div>"


def result_html(job_id: str, rows: Iterable[Sequence[str]], warnings: Iterable[str]) -> str:
    table = _table(("Output", "Dtype", "Dimensions", "Values"), rows)
    notes = "".join(f"<p>Warning: {escape(warning)}</p>" for warning in warnings)
    return f"<div>{_title('Result of job', job_id)}{table}{notes}</div>"


def sections_html(title: str, sections: Mapping[str, Iterable[Sequence[str]]]) -> str:
    parts = (
        f"<details open><summary>{escape(heading)}</summary>{_table((), rows)}</details>"
        for heading, rows in sections.items()
    )
    return f"<div><strong>{escape(title)}</strong>{''.join(parts)}</div>"


def _title(kind: str, job_id: str) -> str:
    return f"<strong>{kind}</strong> <code>{escape(job_id)}</code>"


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        joined = "".join(f'<{tag} style="text-align:left">{escape(cell)}</{tag}>' for cell in cells)
        return f"<tr>{joined}</tr>"

    return f"<table>{row('th', head) if head else ''}{''.join(row('td', cells) for cells in rows)}</table>"
