"""Projects how long large jobs take on clusters of several sizes, from the real planner and a per-core rate.

    python -m benchmarks.sizing --rate 0.5
    python -m benchmarks.sizing --rate 0.5 --basis "measured with ..." --into docs/deployment.md

Nothing is run: the sources exist only as metadata.
"""

import argparse
import math
import re
from pathlib import Path

import numpy as np

from tests.support.synthetic import Unread, prepared_for
from treefold_engine.errors import human_bytes
from treefold_engine.planning import Plan

DTYPE = np.dtype("float32")
DIMS = ("time", "lat", "lon")
CHUNK = (24, 180, 360)
HOURS_PER_MONTH = 730

SOURCES = {
    "1 TB": (10**12, (720, 1440), (16, 128)),
    "100 TB": (10**14, (7200, 14400), (128, 1024)),
    "1 PB": (10**15, (18000, 36000), (1024, 4096)),
}
"""Bytes, the grid, and the numbers of cores to project for."""

JOBS = {
    "Mean of everything": {"op": "mean"},
    "Mean, std and max over time": {"op": ["mean", "std", "max"], "axis": "time"},
    "Mean by month": {"op": "mean", "groupby": "time.month"},
}

SCHEDULER_SECONDS_PER_TASK = 0.001
"""As the suite `large_cluster` measures it on 1,000 workers."""

TABLE = re.compile(r"(?<=<!-- sizing -->\n).*?(?=<!-- /sizing -->)", re.S)


def plan_for(job: dict, size: int, grid: tuple[int, int]) -> Plan:
    shape = (round(size / DTYPE.itemsize / math.prod(grid)), *grid)
    months = (np.arange(shape[0]) // HOURS_PER_MONTH % 12).astype(np.int32) if "groupby" in job else None
    return prepared_for([Unread.of(shape, CHUNK, DTYPE)], DIMS, months, **job).plan


def seconds(plan: Plan, cores: int, rate: float) -> float:
    """Leaves are about equal, and run in rounds of one per core, unless the scheduler is slower than that."""
    leaves = sum(not task.inputs for task in plan.outline.first_stage.tasks)
    per_leaf = plan.bytes_read / leaves / (rate * 1e9)
    return max(math.ceil(leaves / cores) * per_leaf, plan.tasks * SCHEDULER_SECONDS_PER_TASK)


def duration(time: float) -> str:
    if time < 100:
        return f"{time:.0f} s"
    return f"{time / 60:.0f} min" if time < 6000 else f"{time / 3600:.1f} h"


def table(rate: float, basis: str) -> str:
    lines = [
        f"Projected at {rate:g} GB/s for each core ({basis}):",
        "",
        "| Source | Job | Tasks | Memory per task | Result | Core-hours | Smaller cluster | Larger cluster |",
        "|---|---|--:|--:|--:|--:|---|---|",
    ]
    for label, (size, grid, clusters) in SOURCES.items():
        for name, job in JOBS.items():
            plan = plan_for(job, size, grid)
            result = sum(math.prod(output.shape) * output.dtype.itemsize for output in plan.outputs)
            cells = [label, name, f"{plan.tasks:,}", human_bytes(plan.task_memory), human_bytes(result)]
            cells.append(f"{plan.bytes_read / (rate * 1e9) / 3600:,.1f}")
            cells += [f"{duration(seconds(plan, cores, rate))} on {cores:,} cores" for cores in clusters]
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rate", type=float, required=True, help="GB/s of decoded values, for one core")
    parser.add_argument("--basis", default="an assumed rate", help="where the rate comes from")
    parser.add_argument("--into", type=Path, metavar="PAGE", help="replace the table in this page")
    arguments = parser.parse_args()
    if not 0 < arguments.rate < math.inf:
        parser.error("--rate must be a positive number")
    text = table(arguments.rate, arguments.basis)
    print(text, end="")
    if arguments.into:
        page, found = TABLE.subn(lambda _: text, arguments.into.read_text())
        if not found:
            parser.error(f"{arguments.into} has no <!-- sizing --> and <!-- /sizing --> lines")
        arguments.into.write_text(page)


if __name__ == "__main__":
    main()
