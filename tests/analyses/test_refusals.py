"""A mistake is refused at submission, with its step, its column and the nearest name."""

import re

import numpy as np
import pytest

from tests.support import direct, samples
from treefold_engine.binding.operations import FUNCTIONS
from treefold_engine.errors import TreefoldError
from treefold_engine.job import parse_job
from treefold_engine.settings import PlanSettings
from treefold_workers.storage import Access
from treefold_workers.tasks import prepare

NORMAL = {"of": "tas", "op": "mean", "groupby": "time.month", "sel": {"time": "2001"}}
TAS = {"uri": "daily.zarr", "variable": "tas"}


def submit(root, **job):
    return prepare(parse_job({"source": "daily.zarr", **job}), Access(roots=(str(root),)), PlanSettings())


def refusal(root, **job):
    with pytest.raises(TreefoldError) as error:
        submit(root, **job)
    return error.value


@pytest.mark.parametrize(
    ("text", "column", "words"),
    [
        ("pr * (tass - 1)", 7, "Did you mean 'tas'?"),
        ("1 + normall", 5, "Did you mean 'normal'?"),
        ("1 + other.tass", 5, "Did you mean 'tas'?"),
        ("1 + hypt(tas, pr)", 5, "Did you mean 'hypot'?"),
        ("pr * time.mnth", 6, "Did you mean 'month'?"),
        ("tas.shift(tim=1)", 1, "Did you mean 'time'?"),
        ("pr * (time.season == 'DFJ')", 7, "unknown season"),
        ("2 * (tas - other.tas)", 6, "The labels of 'time' differ"),
        ("pr * (time > 2001)", 7, "a date cannot be compared with a number"),
        ("time > '2001-02-30'", 1, "neither a date"),
        ("tas - normal.sel(month=time.month)", 7, "The key 11 is no label of 'month'"),
        ("1 + tas.sel(lat=21)", 5, "The nearest label is 20.0"),
        ("1 + wrong", 5, "in a circle: 'wrong -> wrong'"),
        ("tas > 1 & pr > 1", 1, "(a > 1) & (b < 2)"),
        ("tas - mean(tas)", 7, "A reduction is a step of its own"),
        ("1 + 2m_temperature", 5, "backticks"),
        ("1 + class", 5, "`class`"),
        ("1 + \N{MICRO SIGN}", 5, "unknown name '\N{MICRO SIGN}'"),
        ("1 + __import__('os')", 5, "unknown function"),
        ("1 + tas.__class__", 5, "has no coordinate"),
        ("1 + (lambda: 0)()", 5, "only numbers"),
        ("cover ** -1", 1, "Cast to a float"),
        ("tas + 9 ** 60 ** 2 * 9 ** 60", 22, "too large"),
    ],
)
def test_a_mistake_in_an_expression(stores, text, column, words):
    steps = {"normal": NORMAL, "wrong": {"of": text, "op": "max"}}
    error = refusal(stores, steps=steps, inputs={"other": "forecast.zarr"})
    assert (error.code, error.field) == ("invalid_request", "steps.wrong.of")
    assert error.detail.startswith(f"steps.wrong.of, column {column}: ") and words in error.detail


@pytest.mark.parametrize(
    ("step", "field", "words"),
    [
        ({"where": "rain > 1"}, "where", "column 1: unknown name 'rain'"),
        ({"where": "masks/land.nc"}, "where", "{'uri': 'masks/land.nc'}"),
        ({"weights": "time"}, "weights", "takes numbers, not a date"),
        ({"axis": "tiem"}, "axis", "Did you mean 'time'?"),
        ({"op": "skewness"}, "op", "'skew'"),
        ({"op": "median", "scan": "time"}, "op", "cannot honour 'scan'"),
        ({"op": "median", "weights": "land"}, "weights", "'inverted_cdf'"),
        ({"op": "idxmax"}, "axis", "one dimension"),
        ({"op": {"name": "histogram", "bins": [1, 0]}}, "op.bins", "increasing"),
        ({"op": {"name": "histogram", "bins": [0, 1]}, "min_count": 2}, "op", "cannot honour 'min_count'"),
        ({"op": {"name": "slope", "per": "day"}, "axis": "lat"}, "op.per", "dates, durations and years"),
        ({"op": "slope", "window": {"size": {"lon": 3}, "padding": "wrap"}}, "window", "labels jump"),
        ({"op": "crps", "of": ["tas", "tas"], "axis": "time"}, "axis", "one value for all the members"),
        ({"op": "crps", "of": ["tas", "pr"], "axis": "time"}, "op", "The units differ"),
        ({"groupby": "normal > 290"}, "groupby", "Give its 'values' or 'bins'"),
        ({"groupby": {"by": "time.month", "window": 4}}, "groupby.window", "odd"),
        ({"groupby": ["tas > 1", "pr > 1"]}, "groupby", "Rename them with 'as'"),
        ({"window": {"size": {"time": 3}}, "weights": "land"}, "weights", "two 'steps'"),
    ],
)
def test_a_field_that_cannot_be_honoured(stores, step, field, words):
    error = refusal(stores, steps={"normal": NORMAL, "wrong": {"of": "tas", "op": "mean", **step}})
    assert (error.code, error.field) == ("invalid_request", f"steps.wrong.{field}")
    assert "wrong" in error.detail and words in error.detail


@pytest.mark.parametrize(
    ("job", "words"),
    [
        ({"steps": {"a": "b + 1", "b": "c", "c": "2 * a"}}, "'a -> b -> c -> a'"),
        ({"steps": {"pr": "tas"}}, "would hide a variable"),
        ({"steps": {"a": "tas"}, "inputs": {"a": TAS}}, "would hide an input"),
        ({"steps": {"mean": "tas"}, "outputs": ["maen"]}, "Did you mean 'mean'?"),
        ({"steps": {"a": "tas"}, "op": "sum"}, "not both"),
        ({"of": "tas.sel(time=time + '1D')"}, "is no label"),
        ({"source": TAS, "op": "mean", "where": "pr > 1"}, "{'of': 'pr > 1'}"),
        ({"source": TAS, "op": "mean", "weights": "1 - land"}, "{'of': '1 - land'}"),
        ({"source": TAS, "op": "mean", "weights": "time.days_in_month"}, "{'of': 'time.days_in_month'}"),
        (
            {"source": {"uri": "daily.zarr", "variables": ["tas", "land"]}, "op": "max", "axis": "time"},
            "'land'",
        ),
        ({"of": "tas" + " " * 8000}, "the limit is 8,000"),
        ({"of": "-" * 201 + "tas"}, "200 levels"),
        ({"of": "(" * 3000 + "tas" + ")" * 3000}, "column"),
        ({"of": " + ".join(f"tas.shift(time={n})" for n in range(129))}, "the limit is 128"),
        ({"steps": {"s0": "tas"} | {f"s{n + 1}": f"sin(s{n})" for n in range(999)}}, "the limit is 4,000"),
        ({"steps": {f"s{n}": "tas" for n in range(1001)}}, "1000 or fewer"),
        (
            {
                "steps": {
                    "a": {"of": "snow", "op": "max", "axis": []},
                    "b": "a.isel(lon=" * 60 + "a" + ")" * 60,
                }
            },
            "over 50 lookups",
        ),
    ],
)
def test_a_mistake_in_the_job(stores, job, words):
    assert words in refusal(stores, **job).detail


def test_whole_numbers_fail_only_where_they_do_not_fit(stores):
    job = {"source": "daily.zarr", "op": "max"}
    assert direct.run(job | {"of": "cover ** 9 if cover < 200 else 0"}, stores).only == 10**18
    with pytest.raises(TreefoldError) as error:
        direct.run(job | {"of": "cover ** 9"}, stores)
    assert error.value.code == "overflow"


ATOMS = [
    *(
        "tas",
        "snow",
        "cover",
        "zone",
        "time",
        "lat",
        "`pr`",
        "other",
        "other.lead",
        "other.model",
        "time.season",
    ),
    *("0", "-1", "2", "300", "0.5", "1e400", "2**63", "3j", "True", "None", "nan", "highest", "[]", "[1, 2]"),
    *("'DJF'", "'2000-02'", "'6h'", "'time'", "''", "slice(1, 3)", "slice(None, None, -1)"),
]
FORMS = [
    *(f"({{}} {sign} {{}})" for sign in re.split(" ", "+ - * / // % ** & | ^ << >> < == != and or in is")),
    *(f"{name}({', '.join(['{}'] * count)})" for name, (count, _) in FUNCTIONS.items()),
    *(f"({{}}).{name}({dim}={{}})" for name in ("sel", "isel", "shift") for dim in ("time", "lat")),
    *("({}).rename(lat={})", "({}).assign_coords(lat={})", "({}).diff({})", "({}).transpose({})"),
    *("({}).month", "({}).lat", "(-{})", "(~{})", "(not {})", "({} if {} else {})", "round({}, {})", "[{}]"),
]


def random_text(random, depth):
    if not depth:
        return random.choice(ATOMS)
    form = random.choice(FORMS)
    return form.format(*(random_text(random, random.integers(depth)) for _ in range(form.count("{}"))))


def test_any_text_is_accepted_or_refused_in_words(stores):
    random, accepted = np.random.default_rng(0), 0
    for _ in range(150 * samples.ROUNDS):
        text = str(random_text(random, random.integers(1, 4)))
        if random.random() < 0.2:
            at = random.integers(len(text))
            text = text[:at] + random.choice([*"`'\"().,=\n\0é\\#", "\ud800", ""]) + text[at + 1 :]
        try:
            accepted += bool(submit(stores, of=text, inputs={"other": "forecast.zarr"}))
        except TreefoldError as error:
            assert error.code in ("invalid_request", "overflow") and error.field == "of", text
    assert accepted
