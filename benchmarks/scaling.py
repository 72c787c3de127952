"""How time grows with the data, shrinks with threads, and how planning copes with a petabyte."""

from functools import partial

import zarr

import treefold
from benchmarks import datasets, floors
from benchmarks.measure import best, heading, in_turns, row

STATS = {"op": ["mean", "std", "min", "max"], "axis": "time"}


def petabyte():
    """Metadata alone: 10**8 chunks of 10 MB."""
    path = datasets.FOLDER / "petabyte.zarr"
    dims = ("time", "lat", "lon")
    zarr.create_array(
        path,
        shape=(10**6, 16_000, 16_000),
        chunks=(1, 1600, 1600),
        dtype="float32",
        dimension_names=dims,
        overwrite=True,
    )
    return path.name


def main():
    small, large = datasets.zarr_store("lz4"), datasets.zarr_store("lz4", shape=(10_240, 512, 512))
    heading("Scaling of mean, std, min and max (seconds)", "Change", "Before", "After", "Ratio")
    with (
        treefold.local(roots=[datasets.FOLDER], threads=1) as single,
        treefold.local(roots=[datasets.FOLDER], threads=2) as client,
    ):
        base, tenfold = (
            best(partial(client.reduce, store.name, **STATS), runs=3) for store in (small, large)
        )
        row("1 GiB to 10 GiB", base, tenfold, tenfold / base)
        for name, works in (
            ("One thread to two", [partial(each.reduce, small.name, **STATS) for each in (single, client)]),
            (
                "One thread to two, on 256 MiB",
                [
                    partial(each.reduce, small.name, isel={"time": slice(256)}, **STATS)
                    for each in (single, client)
                ],
            ),
            (
                "One thread to two, for decoding alone",
                [floors.zarr_chunks(small, "lz4", datasets.SLABS, n) for n in (1, 2)],
            ),
        ):
            one, two = in_turns(*works)
            row(name, one, two, one / two)

        heading("Every variable of a file of 100 (seconds)", "One job", "A job each", "Decoding alone")
        wide = datasets.many_variables(100)
        together = partial(client.reduce, {"uri": wide.name, "variables": "*"}, op="mean", axis="time")
        names = list(together())

        def apart():
            for name in names:
                client.reduce({"uri": wide.name, "variable": name}, op="mean", axis="time")

        row(*in_turns(together, apart, floors.zarr_chunks(wide, "lz4", (64, 128, 256), names=names), runs=3))

        heading("Planning a petabyte in 10^8 chunks", "Job", "Seconds", "Tasks", "Depth")
        for name, job in (
            ("Sum of everything", {"op": "sum"}),
            ("Time mean, std, min and max", STATS),
            ("Mean over lat and lon", {"op": "mean", "axis": [1, 2]}),
        ):
            plan = partial(client.plan, petabyte(), **job)
            row(name, best(plan, runs=2), plan()["tasks"], plan()["depth"])
