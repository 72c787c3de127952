"""`treefold submit`, `jobs`, `fetch`, `refresh` and `cancel`."""

import json
import os
from itertools import islice
from typing import Annotated

from treefold.cli._job_file import read_job_file
from treefold.cli._options import (
    AsJson,
    Out,
    Overwrite,
    PlanOnly,
    Threads,
    Token,
    Url,
    Workers,
    argument,
    option,
)
from treefold.cli._printing import complain, say, table
from treefold.cli._running import connect, hand_over, remote, run_job
from treefold_engine.errors import TreefoldError, human_bytes, invalid


def submit(
    file: Annotated[str, argument("A job as JSON, or - for standard input.", "JOB.json")],
    out: Out = None,
    no_wait: Annotated[bool, option("Print the job's id and leave it running.", "--no-wait")] = False,
    overwrite: Overwrite = False,
    plan: PlanOnly = False,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
    workers: Workers = None,
    threads: Threads = None,
) -> None:
    """Run a job file, on --url or else embedded."""
    job = read_job_file(file)
    if out and file != "-" and os.path.exists(out) and os.path.samefile(file, out):
        raise TreefoldError("conflict", f"{out} is the job file. Write to another name.")
    if overwrite and job.get("output"):
        job["overwrite"] = True
    if not no_wait:
        device = "gpu" if str(job.get("device")).lower() == "gpu" else None
        with connect(url, token, device=device, workers=workers, threads=threads) as client:
            run_job(client, job, out, overwrite=overwrite, plan_only=plan, as_json=as_json)
    elif out or plan:
        raise invalid("--no-wait does not go with -o or --plan. Use `treefold fetch ID -o OUT` later.")
    else:
        with remote(url, token) as client, client._request(job, keep_uploads=True) as body:
            started = client._submit(body, 0)
        say(json.dumps(started.record, indent=2) if as_json else started.id)


def jobs(
    limit: Annotated[int, option("How many, newest first. Default: 50. 0: all.", metavar="N")] = 50,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
) -> None:
    """List your jobs."""
    with remote(url, token) as client:
        records = [job.record for job in islice(client.jobs(), limit if limit > 0 else None)]
    if as_json:
        print(json.dumps(records, indent=2))
        return
    rows = [
        (
            job["id"],
            job["status"],
            "{done}/{total}".format(**job["progress"]),
            job["created_at"],
            job["title"],
        )
        for job in records
    ]
    say(*table([("ID", "STATUS", "TASKS", "CREATED", "JOB"), *rows]) if rows else ["No jobs."])


def fetch(
    id: Annotated[str, argument("The job.", "ID")],
    out: Out = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
) -> None:
    """Wait for a job, then print or write its result."""
    with remote(url, token) as client:
        hand_over(client.job(id), out, overwrite=overwrite, as_json=as_json)


def refresh(
    id: Annotated[str, argument("A job that was refreshable.", "ID")],
    out: Out = None,
    no_wait: Annotated[bool, option("Print the new job's id and leave it running.", "--no-wait")] = False,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
) -> None:
    """Run a job again, reading only what has changed."""
    if no_wait and out:
        raise invalid("--no-wait does not go with -o. Use `treefold fetch ID -o OUT` later.")
    with remote(url, token) as client:
        job = client.job(id).refresh()
        if no_wait:
            say(json.dumps(job.record, indent=2) if as_json else job.id)
            return
        read, reused = (human_bytes(job.plan[field]) for field in ("bytes_read", "bytes_reused"))
        complain(f"Job {job.id} reads {read} and reuses {reused}. Refresh that one next time.")
        hand_over(job, out, overwrite=overwrite, as_json=as_json)


def cancel(
    ids: Annotated[list[str], argument("The jobs.", "ID...")], url: Url = None, token: Token = None
) -> None:
    """Stop jobs."""
    with remote(url, token) as client:
        for id in ids:
            say(f"{id} {client.job(id).cancel().status}")
