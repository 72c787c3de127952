"""Whole jobs on a warm service, beside xarray and Dask at their best and the cost of reading."""

import statistics
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import dask
import numpy as np

import treefold
from benchmarks import datasets, peers
from benchmarks.measure import best, heading, row


@dataclass
class Workload:
    name: str
    path: Path
    floor: Callable
    job: dict
    peer: Callable
    """From a Dataset to a list of lazy results, in the order of the job's outputs."""
    passes: int = 1
    tolerance: float = 0
    """Absolute, where steps are rounded to float32 on the way."""
    notebook: Callable | None = None
    """What runs on Treefold's arrays, where `peer` calls Dask itself."""


def check(outputs, workload):
    """Against the peer's answer in float64, to a float32's last bit."""
    wide = peers.opened(workload.path, True).astype("float64")
    wanted = dask.compute(*workload.peer(wide), scheduler="threads")
    for ours, theirs in zip(outputs, wanted, strict=True):
        np.testing.assert_allclose(ours, theirs, 2**-23, workload.tolerance, err_msg=workload.name)


def from_xarray(client, workload):
    """The same job, opened and written as a notebook would."""
    return treefold.compute(*(workload.notebook or workload.peer)(client.open(workload.path)))


def compare(title, workloads, with_xarray=False):
    """Gives each one's name, and the seconds of the peer, of Treefold and of the floor."""
    warnings.simplefilter("ignore")
    rows = []
    with treefold.local(roots=[datasets.FOLDER]) as client, peers.dask_cluster() as cluster:
        columns = "Job", "Treefold", "Best peer", "Floor", "Speed-up", "Over the floor", "The peer's best"
        heading(title, *columns, *["Treefold from xarray"] * with_xarray)
        for each in workloads:
            reduce = partial(client.reduce, each.path.name, **each.job)
            check(reduce().values(), each)
            # Three runs before the peer's and three after, since a shared machine's speed drifts.
            before = best(reduce, runs=3), best(each.floor, runs=3)
            theirs, how = peers.fastest(peers.variants(each.path, each.peer, cluster))
            ours, floor = map(min, before, (best(reduce, runs=3), best(each.floor, runs=3)))
            floor *= each.passes
            cells = [ours, theirs, floor, theirs / ours, ours / floor, how]
            if with_xarray:
                check(from_xarray(client, each), each)
                cells.append(best(partial(from_xarray, client, each), runs=3))
            row(each.name, *cells)
            rows.append((each.name, theirs, ours, floor))
    speed_up = statistics.geometric_mean(theirs / ours for _, theirs, ours, _ in rows)
    over_floor = statistics.geometric_mean(ours / floor for _, _, ours, floor in rows)
    row("Geometric mean", "", "", "", speed_up, over_floor, "", *[""] * with_xarray)
    return rows
