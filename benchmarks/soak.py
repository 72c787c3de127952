"""A bounded soak on loopback: is any job lost or wrong, does memory stay level, does /healthz keep answering?

    python benchmarks/soak.py [--jobs 5000] [--clients 32] [--kills 30]

The service, the scheduler and the workers are processes of their own. First the clients run the mixed jobs
undisturbed, while memory is sampled. Then they go on while roles are killed at random with SIGKILL, some
during a save. Long jobs and refreshes join them, and are counted if they went on from saved work.
"""

import argparse
import glob
import itertools
import math
import multiprocessing
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import psutil
import zarr

import treefold
from treefold_service.cluster.certs import write_certificates

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.servers import SchedulerProcess, ServiceProcess, WorkerProcess

MIB = 2**20
LEVEL = 1.10
"""Memory is level if it grows by less than this over the second half."""
HEALTH_LIMIT_MS = 100


@dataclass(frozen=True)
class Case:
    source: Any
    op: Any
    fields: dict[str, Any]
    answer: Any
    """The first output, or the code of the error that the job must get."""


def make_cases(root: Path) -> list[Case]:
    rng = np.random.default_rng(0)
    cube = rng.normal(280, 10, (64, 64, 64))
    series = rng.normal(size=2**20) * 10.0 ** rng.integers(-8, 8, 2**20)
    small = rng.integers(-100, 100, (20, 30))
    labels = rng.integers(0, 4, 20)
    zarr.create_array(root / "cube.zarr", data=cube, chunks=(8, 32, 64))
    np.save(root / "series.npy", series)
    pooled = cube.reshape(8, 8, 8, 8, 8, 8).max(axis=(1, 3, 5))
    over = {"name": "over", "init": "k = 0", "lift": "k = int64(x > 290)", "merge": "k = a.k + b.k"}
    grouped = {"groupby": {"labels": {"data": labels.tolist()}, "axis": 0}}
    return [
        Case({"data": small.tolist()}, "sum", {"axis": 0}, small.sum(0)),
        Case(small, "argmax", {"axis": 1}, small.argmax(1)),
        Case(small, "sum", grouped, np.stack([small[labels == group].sum(0) for group in range(4)])),
        Case("series.npy", ["sum", "var"], {}, math.fsum(series)),
        Case("cube.zarr", ["sum", "std", "min"], {"axis": 0}, np.apply_along_axis(math.fsum, 0, cube)),
        Case("cube.zarr", "max", {"window": {"size": [8, 8, 8], "stride": [8, 8, 8]}}, pooled),
        Case("cube.zarr", "median", {"axis": 0, "isel": {"0": {"stop": 9}}}, np.median(cube[:9], axis=0)),
        Case("cube.zarr", over, {"axis": [1, 2]}, (cube > 290).sum((1, 2))),
        Case({"data": [2**62, 2**62]}, "sum", {}, "overflow"),
        Case("cube.zarr", "sum", {"axis": 3}, "invalid_request"),
    ]


class LongJobs:
    """Jobs of many seconds, one after another, each held against the bits of an undisturbed run."""

    def __init__(self, root: Path, client: treefold.Client) -> None:
        maps = np.random.default_rng(1).normal(280, 10, (192, 256, 512)).astype("f4")
        (root / "maps").mkdir()
        for day, values in enumerate(maps):
            np.save(root / "maps" / f"{day:03}.npy", values[None])
        zarr.create_array(root / "maps.zarr", data=maps, chunks=(1, 256, 512))
        base = {"of": "x", "op": "mean", "axis": 0}
        spread = {"of": "exp(sin(x - base))", "op": ["skew", "max"], "axis": 0}
        smooth = {"of": "exp(sin(x - base))", "op": "std", "window": {"size": [1, 4, 4], "stride": [1, 4, 4]}}
        self._requests = [
            {"inputs": {"x": "maps.zarr"}, "steps": {"base": base, "spread": spread}},
            {"inputs": {"x": "maps.zarr"}, "steps": {"base": base, "smooth": smooth}},
            {"source": "maps/*.npy", "op": ["mean", "std"], "axis": 0, "refreshable": True},
        ]
        self._client, self._files = client, sorted((root / "maps").iterdir())
        self._calm = [self._bits(client.submit(**request)) for request in self._requests]
        self.resumed = 0

    def run(self, goes_on: Callable[[], bool]) -> Counter[str]:
        verdicts = Counter[str]()
        for request, calm in itertools.cycle(zip(self._requests, self._calm, strict=True)):
            if not goes_on():
                break
            try:
                jobs = [self._client.submit(**request).wait()]
                if request.get("refreshable"):
                    random.choice(self._files).touch()
                    jobs.append(jobs[0].refresh())
                verdicts.update("right" if self._bits(job) == calm else "wrong" for job in jobs)
                self.resumed += sum(
                    job.plan["counted"]["bytes_read"] < job.plan["bytes_read"] for job in jobs
                )
                for job in jobs:
                    job.delete()
            except treefold.TreefoldError as error:
                print(f"  lost: a long job: {error.code}: {error}", flush=True)
                verdicts["lost"] += 1
        return verdicts

    @staticmethod
    def _bits(job: treefold.Job) -> list[bytes]:
        return [array.tobytes() for array in job.result().values()]


class Crowd:
    """Clients, each a caller of its own, that run random cases and judge the answers."""

    def __init__(self, url: str, tokens: list[str], cases: list[Case]) -> None:
        self._clients = [treefold.Client(url, token=token, progress=False) for token in tokens]
        self._cases = cases
        self._first_bits: dict[int, list[bytes]] = {}

    def run(self, goes_on: Callable[[], bool]) -> Counter[str]:
        def work(number: int) -> Counter[str]:
            choice, verdicts = random.Random(number), Counter[str]()
            while goes_on():
                verdicts[self._judge(self._clients[number], choice.randrange(len(self._cases)))] += 1
            return verdicts

        with ThreadPoolExecutor(len(self._clients)) as pool:
            return sum(pool.map(work, range(len(self._clients))), Counter())

    def _judge(self, client: treefold.Client, number: int) -> str:
        case = self._cases[number]
        try:
            arrays = list(client.reduce(case.source, case.op, **case.fields).values())
        except treefold.TreefoldError as error:
            if isinstance(case.answer, str) and error.code == case.answer:
                return "right"
            print(f"  lost: case {number}: {error.code}: {error}", flush=True)
            return "lost"
        bits = [array.tobytes() for array in arrays]
        if np.array_equal(arrays[0], case.answer) and self._first_bits.setdefault(number, bits) == bits:
            return "right"
        print(f"  wrong: case {number}", flush=True)
        return "wrong"


def probe_health(url: str, stop: Any, answers: Any) -> None:
    """In a process of its own, so that the clients' GIL is not in the figures."""
    milliseconds = []
    with httpx.Client(base_url=url, timeout=60, trust_env=False) as http:
        while not milliseconds or not stop.wait(0.02):
            start = time.perf_counter()
            try:
                http.get("/healthz").raise_for_status()
                milliseconds.append(1000 * (time.perf_counter() - start))
            except httpx.HTTPError:
                milliseconds.append(math.inf)
    answers.put(milliseconds)


def steady_phase(crowd: Crowd, jobs: int, url: str, pids: dict[str, int]) -> list[bool]:
    spawn = multiprocessing.get_context("spawn")
    stop, answers = spawn.Event(), spawn.Queue()
    spawn.Process(target=probe_health, args=(url, stop, answers), daemon=True).start()
    tickets, samples = itertools.count(), []

    def goes_on() -> bool:
        if (ticket := next(tickets)) < jobs and ticket % max(1, jobs // 200) == 0:
            samples.append([psutil.Process(pid).memory_info().rss for pid in pids.values()])
        return ticket < jobs

    start = time.monotonic()
    verdicts = crowd.run(goes_on)
    seconds = time.monotonic() - start
    stop.set()
    passed = [report(f"{jobs:,} jobs in {seconds:.0f} s ({jobs / seconds:.0f} a second)", verdicts)]

    tenths = [np.median(part, axis=0) / MIB for part in np.array_split(np.array(samples), 10)]
    for name, halfway, end in zip(pids, tenths[5], tenths[9], strict=True):
        growth = end / halfway - 1
        print(f"{name} memory: {halfway:.0f} MiB after half, {end:.0f} MiB at the end ({growth:+.1%})")
        passed.append(end < LEVEL * halfway)
    median, high = np.percentile(health := answers.get(), [50, 99], method="higher")
    print(f"/healthz: median {median:.1f} ms, 99th percentile {high:.1f} ms, of {len(health):,} requests")
    return [*passed, high < HEALTH_LIMIT_MS]


def kill_phase(
    crowd: Crowd,
    long_jobs: LongJobs,
    kills: int,
    service: ServiceProcess,
    scheduler: SchedulerProcess,
    workers: list[WorkerProcess],
) -> list[bool]:
    choice, killed, over = random.Random(0), Counter[str](), threading.Event()
    with ThreadPoolExecutor(2) as pool:
        short, long = (pool.submit(each.run, lambda: not over.is_set()) for each in (crowd, long_jobs))
        try:
            for _ in range(kills):
                service.ready()
                time.sleep(choice.uniform(0, 8))
                role = choice.choice(["worker", "scheduler", "service", "all workers"])
                children = [child for worker in workers for child in worker.children()]
                if role in ("service", "scheduler"):
                    process = service if role == "service" else scheduler
                    process.kill()
                    process.start()
                elif role == "worker":
                    kill_all([choice.choice(children)])
                elif kill_during_a_save(children, service.state / "storage"):
                    role += " during a save"
                killed[role] += 1
        finally:
            over.set()
    return [
        report(f"{kills} kills ({', '.join(f'{n} {role}' for role, n in killed.items())})", short.result()),
        report(f"Long jobs, of which {long_jobs.resumed} went on from saved work", long.result()),
    ]


def kill_during_a_save(workers: list[psutil.Process], storage: Path) -> bool:
    """Whether a record was left half written. Without one in ten seconds, they are killed anyway."""

    def drafts() -> set[str]:
        return {
            path for kind in ("progress", "states") for path in glob.glob(f"{storage}/{kind}/*/.*.partial")
        }

    old, give_up = drafts(), time.monotonic() + 10
    while not drafts() - old and time.monotonic() < give_up:
        time.sleep(0.0002)
    kill_all(workers)
    time.sleep(0.1)
    return bool(drafts() - old)


def kill_all(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def report(title: str, verdicts: Counter[str]) -> bool:
    print(
        f"{title}: {verdicts['right']:,} right, {verdicts['lost']} lost, {verdicts['wrong']} wrong",
        flush=True,
    )
    return verdicts["right"] == verdicts.total()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name, default in (("jobs", 5000), ("clients", 32), ("kills", 30), ("workers", 2)):
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    parser.add_argument(
        "--keep", type=Path, help="a new folder for the logs and state, instead of a temporary one"
    )
    options = parser.parse_args()
    if options.jobs < 10:
        parser.error("--jobs must be at least 10")

    with ExitStack() as stack:
        folder = (options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))).absolute()
        root, tls_dir, token_file = folder / "root", folder / "tls", folder / "tokens"
        root.mkdir(parents=True)
        write_certificates(tls_dir)
        tokens = [f"token-{number}" for number in range(options.clients)]
        token_file.write_text("".join(f"caller-{number}:{token}\n" for number, token in enumerate(tokens)))
        cases = make_cases(root)

        scheduler = stack.enter_context(SchedulerProcess(folder, tls_dir))
        workers = [
            stack.enter_context(
                WorkerProcess(folder / f"worker-{n}.log", scheduler.address, tls_dir, threads=2)
            )
            for n in range(options.workers)
        ]
        settings = {"root": [root], "token_file": token_file, "tls_dir": tls_dir, "leaf_bytes": MIB}
        service = stack.enter_context(ServiceProcess(folder, scheduler=scheduler.address, **settings))
        service.ready(options.workers)

        crowd = Crowd(service.url, tokens, cases)
        pids = {"service": service.process.pid, "scheduler": scheduler.process.pid}
        pids |= {f"worker {n + 1}": worker.children()[0].pid for n, worker in enumerate(workers)}
        print(f"{options.clients} clients, {options.workers} workers, {psutil.cpu_count()} cores", flush=True)
        passed = steady_phase(crowd, options.jobs, service.url, pids)
        if options.kills:
            long_jobs = LongJobs(root, treefold.Client(service.url, token=tokens[0], progress=False))
            passed += kill_phase(crowd, long_jobs, options.kills, service, scheduler, workers)
    print("Passed." if all(passed) else "Failed.")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
