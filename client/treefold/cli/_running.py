"""What `reduce`, `submit` and `fetch` share: reach a service, run a job, hand over the result."""

import json
import os
import warnings
from pathlib import Path
from typing import Any

from treefold._client import Client
from treefold._job import Job
from treefold._local import EmbeddedService, LocalClient
from treefold._receiving.files import check_destination
from treefold._warning import TreefoldWarning
from treefold.cli._printing import complain, say
from treefold_engine.errors import invalid
from treefold_service import process_tuning

FIRST_CONTACT = 1.0
"""Someone at a prompt wants to hear of a wrong address at once."""


def connect(url: str | None, token: str | None, **flags: Any) -> Client:
    """The service at `url`. Without one, jobs run in this process, unless they need workers of their own."""
    if url:
        return remote(url, token)
    from treefold_service.settings import load_private_settings

    settings = load_private_settings(**flags)
    if (settings.workers or 1) > 1 or settings.device == "gpu":
        client: Client = LocalClient(EmbeddedService().configure(flags))
    else:
        from treefold.cli._in_process import InProcessClient

        client = InProcessClient(settings)
    process_tuning.after_imports()
    return client


def remote(url: str | None, token: str | None) -> Client:
    if not url:
        raise invalid("This needs a running service. Give --url, or set TREEFOLD_URL.")
    client = Client(url, token)
    client._transport.first_contact = FIRST_CONTACT
    return client


def run_job(
    client: Client, job: dict[str, Any], out: str | None, *, overwrite: bool, plan_only: bool, as_json: bool
) -> None:
    if plan_only:
        print(json.dumps(_plan(client, job), indent=2))
        return
    if out is not None and "://" not in out:
        check_destination(Path(out), overwrite, lambda: _plan(client, job, sources=1).get("sources", []))
    if out is not None and _is_for_the_workers(client, job, out):
        job = {**job, "output": out if "://" in out else os.path.abspath(out), "overwrite": overwrite}
        out = None
    hand_over(client._run(job), out, overwrite=overwrite, as_json=as_json)


def hand_over(job: Job, out: str | None, *, overwrite: bool, as_json: bool) -> None:
    from treefold.cli._summary import print_summary

    with warnings.catch_warnings(action="ignore", category=TreefoldWarning):
        result = job.wait()._result(eager=False)
        written = [] if out is None else [str(path) for path in job.save(out, overwrite=overwrite)]
    for warning in job.warnings:
        complain(f"warning: {warning}")
    if job.record.get("output"):
        written.append(job.record["output"])
    if as_json:
        print(json.dumps(job.record, indent=2))
    elif written:
        say(*(f"Wrote {path}" for path in written))
    else:
        print_summary(result)


def _is_for_the_workers(client: Client, job: dict[str, Any], out: str) -> bool:
    """Workers write a Zarr store themselves wherever they can reach it."""
    if "://" in out:
        if not out.rstrip("/").lower().endswith(".zarr") or job.get("output"):
            raise invalid(f"Cannot write {out}: a URL takes a .zarr store, for a job with no other 'output'.")
        return True
    return client._reads_anywhere and Path(out).suffix.lower() == ".zarr" and not job.get("output")


def _plan(client: Client, job: dict[str, Any], **query: Any) -> Any:
    with client._request(job) as body:
        return client._opening("/v1/plans", query=query, body=body)
