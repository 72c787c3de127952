"""`treefold demo`: real jobs through an embedded service, on data made for the occasion."""

import tempfile
import textwrap
import time
from pathlib import Path
from typing import Any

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

console = Console(highlight=False, markup=False)


def run_demo(service: EmbeddedService) -> None:
    heading("Treefold: exact, fast reductions over large arrays")
    with tempfile.TemporaryDirectory(prefix="treefold-demo-") as folder:
        try:
            service.configure({"root": [folder]})
            show(f"climate.zarr holds made-up temperatures: {write_climate(Path(folder, 'climate.zarr'))}.")
            with LocalClient(service) as client:
                show("A service and its workers are running, and `client` talks to them.")
                for stop in (one_pass, climatology, anomaly, warm_spells, exactness, own_reducer):
                    stop(client)
        finally:
            service.stop()
    heading("Your turn")
    show(
        "treefold reduce FILE --op mean,std --axis time", "treefold serve --root DIR    # REST, and a console"
    )


def one_pass(client: treefold.Client) -> None:
    code = 'result = client.reduce("climate.zarr", ["mean", "std", "min", "max"])'
    result = run(client, "Four statistics from one read, skipping the gaps", code)["result"]
    show("   ".join(f"{name} {value!s}" for name, value in result.items()))
    show(f"It read {human_bytes(result.job.plan['bytes_read'])}.")


def climatology(client: treefold.Client) -> None:
    code = """
        result = client.reduce(
            "climate.zarr", "mean", sel={"lat": slice(30, 90)},
            groupby="time.month", axis=["time", "lat", "lon"],
            weights={"coslat": "lat"})
    """
    show_bars(
        MONTHS, run(client, "A monthly climatology of the north, weighted by area", code)["result"]["mean"]
    )


def anomaly(client: treefold.Client) -> None:
    code = """
        ds = client.open("climate.zarr")
        months = ds.t2m.groupby("time.month")
        area = np.cos(np.deg2rad(ds.lat))
        series = (months - months.mean()).weighted(area).mean(["lat", "lon"])
        years = series.groupby("time.year").mean().compute()
    """
    years = run(client, "The global anomaly by year: written as xarray, and run as one job", code)["years"]
    show_bars(years["year"].values, years.values)


def warm_spells(client: treefold.Client) -> None:
    code = """
        weeks = client.open("climate.zarr").t2m.rolling(time=7).mean()
        warmest = weeks.groupby("time.year").max(...).compute()
    """
    warmest = run(client, "Each year's warmest week anywhere", code)["warmest"]
    show_bars(warmest["year"].values, warmest.values)


def exactness(client: treefold.Client) -> None:
    code = """
        values = np.tile([2.0**53, 1, 1, -2.0**53], 250_000)
        result = client.reduce(values, "sum")
    """
    names = run(client, "Sums are correctly rounded", code)
    ours, values = names["result"]["sum"], names["values"]
    show(f"Treefold {ours:,.0f}   NumPy {values.sum():,.0f}   exact {sum(map(int, values)):,}")


def own_reducer(client: treefold.Client) -> None:
    code = """
        hot = treefold.Reducer(
            name="hot", init=0, lift=lambda x: treefold.int64(x > 300),
            merge=lambda a, b: a + b, finish=lambda count, n: 100 * count / n)
        result = client.reduce("climate.zarr", hot)
    """
    result = run(client, "Your own reducer, compiled to vector code like the built-in ones", code)["result"]
    show(f"{result['hot']:.1f}% of the readings are above 300 K.")


def run(client: treefold.Client, title: str, code: str) -> dict[str, Any]:
    """Show some code and run that very text. Returns the names that it defines."""
    code = textwrap.dedent(code).strip()
    heading(title)
    console.print(Padding(Syntax(code, "python", theme="ansi_dark", word_wrap=True), (0, 2), expand=False))
    names = {"client": client, "np": np, "treefold": treefold}
    started = time.perf_counter()
    exec(code, names)
    console.print(f"  done in {time.perf_counter() - started:.2f} s", style="dim")
    return names


def heading(title: str) -> None:
    console.print(f"\n{title}", style="bold cyan")


def show(*lines: str | Text) -> None:
    for line in lines:
        console.print(" ", line)


def show_bars(labels: Any, kelvin: Any) -> None:
    block = "#" if console.options.ascii_only else "\N{BLACK SQUARE}"
    for label, value in zip(labels, kelvin, strict=True):
        length = 1 + round(30 * (value - kelvin.min()) / np.ptp(kelvin))
        show(Text.assemble(f"{label!s:<5}{value:7.2f} K  ", (block * length, "green")))
