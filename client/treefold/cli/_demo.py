"""`treefold demo`: real jobs through an embedded service, on data made for the occasion."""

import contextlib
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.padding import Padding
from rich.syntax import Syntax
from rich.text import Text

import treefold
from treefold._local import EmbeddedService, LocalClient
from treefold.cli._demo_data import write_climate
from treefold_engine.errors import human_bytes

MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
SOURCE = "climate.zarr"

console = Console(highlight=False, markup=False)


def run_demo() -> None:
    console.print("\nTreefold: exact, fast reductions over large arrays", style="bold cyan")
    with tempfile.TemporaryDirectory(prefix="treefold-demo-") as folder:
        service = EmbeddedService().configure({"root": [folder]})
        try:
            shape = write_climate(Path(folder, SOURCE))
            with LocalClient(service) as client:
                console.print(f"A service is running. {SOURCE} holds made-up daily temperatures, {shape}.")
                for stop in (one_pass, climatology, warm_spells, exactness, own_reducer):
                    stop(client)
        finally:
            service.stop()
    console.print("\nYour turn", style="bold cyan")
    show(
        "treefold reduce FILE --op mean,std --axis time", "treefold serve --root DIR    # REST and a console"
    )


@contextlib.contextmanager
def heading(title: str, code: str) -> Iterator[None]:
    console.print(f"\n{title}", style="bold cyan")
    console.print(Padding(Syntax(code, "python", theme="ansi_dark", word_wrap=True), (0, 2), expand=False))
    started = time.perf_counter()
    yield
    console.print(f"  done in {time.perf_counter() - started:.2f} s", style="dim")


def show(*lines: str | Text) -> None:
    for line in lines:
        console.print(" ", line)


def bar(label: object, value: float, values: np.ndarray, note: str = "") -> Text:
    length = 1 + round(30 * (value - values.min()) / (np.ptp(values) or 1))
    block = "#" if console.options.ascii_only else "\N{BLACK SQUARE}"
    return Text.assemble(f"{label!s:<5}{value:7.2f} K{note}  ", (block * length, "green"))


def one_pass(client: treefold.Client) -> None:
    code = f'client.reduce("{SOURCE}", ["mean", "std", "min", "max", "count"])'
    with heading("Five statistics from one read", code):
        stats = client.reduce(SOURCE, ["mean", "std", "min", "max", "count"])
    plan = stats.job.plan
    show("   ".join(f"{name} {value!s}" for name, value in stats.items()))
    show(f"It read {human_bytes(plan['bytes_read'])} in {plan['tasks']} task(s), and skipped the gaps.")


def climatology(client: treefold.Client) -> None:
    code = (
        f'client.reduce("{SOURCE}", "mean", sel={{"lat": slice(30, 90)}}, groupby="time.month",\n'
        '              axis=["time", "lat", "lon"], weights={"coslat": "lat"})'
    )
    with heading("A monthly climatology of the north, weighted by area", code):
        means = client.reduce(
            SOURCE,
            "mean",
            sel={"lat": slice(30, 90)},
            groupby="time.month",
            axis=["time", "lat", "lon"],
            weights={"coslat": "lat"},
        )["mean"]
    show(*(bar(month, mean, means) for month, mean in zip(MONTHS, means, strict=True)))


def warm_spells(client: treefold.Client) -> None:
    code = (
        f'week = client.submit("{SOURCE}", "mean", min_count=7,\n'
        '                     window={"size": {"time": 7}, "padding": "trailing"})\n'
        'client.reduce(week, "max", groupby="time.year", axis=["time", "lat", "lon"])'
    )
    with heading("Each year's warmest week: a rolling window, chained to a second job", code):
        week = client.submit(SOURCE, "mean", min_count=7, window={"size": {"time": 7}, "padding": "trailing"})
        warmest = client.reduce(week, "max", groupby="time.year", axis=["time", "lat", "lon"])
    years, peaks = warmest.to_xarray()["year"].values, warmest["max"]
    show(*(bar(year, peak, peaks) for year, peak in zip(years, peaks, strict=True)))


def exactness(client: treefold.Client) -> None:
    code = 'values = np.tile([2.0**53, 1, 1, -(2.0**53)], 250_000)\nclient.reduce(values, "sum")'
    values = np.tile([2.0**53, 1, 1, -(2.0**53)], 250_000)
    with heading("Sums are correctly rounded", code):
        total = client.reduce(values, "sum")["sum"]
    show(f"Treefold {total:,.0f}   NumPy {values.sum():,.0f}   exact {sum(map(int, values)):,}")


def own_reducer(client: treefold.Client) -> None:
    code = (
        'hot = treefold.Reducer(name="hot", init=0, lift=lambda x: treefold.int64(x > 300),\n'
        "                       merge=lambda a, b: a + b, finish=lambda count, n: 100 * count / n)\n"
        f'client.reduce("{SOURCE}", hot)'
    )
    hot = treefold.Reducer(
        name="hot",
        init=0,
        lift=lambda x: treefold.int64(x > 300),
        merge=lambda a, b: a + b,
        finish=lambda count, n: 100 * count / n,
    )
    with heading("Your own reducer, compiled to vector code like the built-in ones", code):
        share = client.reduce(SOURCE, hot)["hot"]
    show(f"{share:.1f}% of the readings are above 300 K.")
