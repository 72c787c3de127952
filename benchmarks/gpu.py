"""An exact float32 sum on a GPU, beside cupy.sum and the rates that bound it: python -m benchmarks.gpu

It needs only NumPy, ml_dtypes, llvmlite, pydantic and CuPy, so that it runs on a bare GPU box.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from treefold_engine.dtypes import F32, Array
from treefold_engine.inputs import Decoding
from treefold_engine.job import parse_job
from treefold_engine.job.specs import OpSpec
from treefold_engine.logical.elements import Formula, term
from treefold_engine.planning import Task, next_stage
from treefold_engine.reducers.build import build_reducer
from treefold_engine.reducers.tracing import Program
from treefold_engine.settings import MIB, PlanSettings
from treefold_workers import results
from treefold_workers.compute.devices import gpu_problem
from treefold_workers.compute.devices.view import View
from treefold_workers.compute.kernels import states
from treefold_workers.compute.kernels.feed import RawTerm, elements
from treefold_workers.compute.kernels.fold import Fold
from treefold_workers.storage import Access
from treefold_workers.tasks import prepare, run_task
from treefold_workers.tasks.dispatch import open_device

RESIDENT_TARGET, STREAMING_TARGET = 0.7, 0.8
PINNED_BYTES = 256 * MIB


class Timing(NamedTuple):
    rate: float
    """Bytes per second, from the median run."""
    answers: list[Any]


def sample(count: int) -> tuple[Array, np.float32]:
    """Values and their correctly rounded sum. They have 20 bits each, so float64 adds them exactly."""
    values = np.random.default_rng(0).integers(0, 2**20, count, "int32").astype(F32)
    values *= 2.0**-20
    return values, np.float32(values.sum(dtype="float64"))


def timed(cupy: Any, work: Callable[[], Any], size: int, runs: int) -> Timing:
    """One more run comes first, to compile kernels and fill the pools."""
    seconds, answers = [], []
    for _ in range(1 + runs):
        cupy.cuda.runtime.deviceSynchronize()
        start = time.perf_counter()
        answers.append(work())
        cupy.cuda.runtime.deviceSynchronize()
        seconds.append(time.perf_counter() - start)
    return Timing(size / statistics.median(seconds[1:]), answers)


def resident_sum(resident: Any) -> Callable[[], Any]:
    """What a task does with a block that is already on the device, up to the rounded result on the host."""
    device, reducer = (
        open_device("gpu"),
        build_reducer(Program((OpSpec(name="sum"),), ("op",), (F32,), count_bits=40)),
    )
    view = View(resident, (resident.data.ptr,), (F32,), (1,), 0, range(resident.size))
    feed = elements(Formula((term(0, F32),), None, None, skipna=False), [RawTerm(view, Decoding(F32))])

    def work() -> Any:
        state = states.new_state(device, reducer, [1])
        Fold(device, reducer, [0]).add(feed, [resident.size], state)
        total, *doubts = states.finish(device, reducer, state, [1])
        return None if np.any(doubts) else total[0]

    return work


def streamed_sum(path: Path, pool: ThreadPoolExecutor) -> Callable[[], Any]:
    """A whole job on a file, its tasks run by threads as on one worker."""
    job = parse_job({"source": str(path), "op": "sum", "device": "gpu"})
    prepared = prepare(job, Access(roots=(str(path.parent),)), PlanSettings())

    def run(task: Task, location: str, inputs: list[Future[Any]]) -> Any:
        return run_task(prepared, task, location, [each.result() for each in inputs], lambda: None)

    def work() -> Any:
        location = f"{tempfile.mkdtemp(dir=path.parent)}/result.zarr"
        stage = prepared.plan.outline.first_stage
        while True:
            futures: list[Future[Any]] = []
            for task in stage.tasks:
                futures.append(pool.submit(run, task, location, [futures[k] for k in task.inputs]))
            reports = [each.result() for each, task in zip(futures, stage.tasks, strict=True) if task.reports]
            if (following := next_stage(prepared.plan.outline, stage, reports)) is None:
                return results.read_box(location, prepared.plan.outputs[0], ())[()]
            stage = following

    return work


def measure(cupy: Any, values: Array, threads: int, runs: int) -> dict[str, Timing]:
    size, piece = values.nbytes, min(values.nbytes, PINNED_BYTES)
    resident, spare, pinned = (
        cupy.asarray(values),
        cupy.cuda.alloc(size),
        cupy.cuda.alloc_pinned_memory(piece),
    )
    timings = {
        # A copy reads and writes each byte, and both count towards the memory's bandwidth.
        "device copy": timed(cupy, lambda: spare.copy_from_device_async(resident.data, size), 2 * size, runs),
        "cupy.sum": timed(cupy, lambda: np.float32(float(cupy.sum(resident))), size, runs),
        "Treefold, resident": timed(cupy, resident_sum(resident), size, runs),
        "host to device": timed(cupy, lambda: spare.copy_from_host_async(pinned.ptr, piece), piece, runs),
    }
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(threads) as pool:
        np.save(path := Path(folder, "values.npy"), values)
        return timings | {"Treefold, streaming": timed(cupy, streamed_sum(path, pool), size, runs)}


def report(timings: dict[str, Timing], exact: np.float32) -> bool:
    """Print the table. True if all of Treefold's answers are right."""
    targets = {
        "Treefold, resident": ("device copy", RESIDENT_TARGET),
        "Treefold, streaming": ("host to device", STREAMING_TARGET),
    }
    print("| Case | GB/s | Answer | Target |\n|---|---|---|---|")
    for name, (rate, answers) in timings.items():
        wrong = [answer for answer in answers if answer != exact]
        answer = f"{wrong[0]}, not {exact}" if wrong else "exact"
        verdict = ""
        if name in targets:
            bound, target = targets[name]
            share = rate / timings[bound].rate
            verdict = f"{share:.0%} of {bound}; {target:.0%} {'met' if share >= target else 'missed'}"
        print(
            f"| {name} | {rate / 1e9:.1f} | {answer if verdict or name == 'cupy.sum' else ''} | {verdict} |"
        )
    return all(answer == exact for name in targets for answer in timings[name].answers)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, default=4096, help="size of the array; the GPU holds it twice")
    parser.add_argument("--threads", type=int, default=4, help="tasks at once when streaming")
    parser.add_argument("--runs", type=int, default=7, help="timed runs of each case")
    options = parser.parse_args(arguments)
    if min(options.mib, options.threads, options.runs) < 1:
        parser.error("--mib, --threads and --runs are at least 1")
    if problem := gpu_problem():
        print(f"Not run. {problem}", file=sys.stderr)
        return 2
    import cupy

    name = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    print(f"{name}: {options.mib} MiB of float32, {options.threads} threads, median of {options.runs} runs\n")
    values, exact = sample(options.mib * MIB // F32.itemsize)
    return 0 if report(measure(cupy, values, options.threads, options.runs), exact) else 1


if __name__ == "__main__":
    sys.exit(main())
