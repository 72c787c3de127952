"""One random job, spelled in every way that a user can."""

import numpy as np
import xarray as xr

DIMS = ("time", "lat", "lon")
OPS = ["sum", "mean", "std", "min", "argmax", "count", "median", "last", "any"]


def write_files(root):
    """`gappy` declares missing values, and `bare` holds NaN that nothing declares."""
    random = np.random.default_rng(0)
    values = random.normal(280, 10, (40, 4, 5)).astype("f4")
    values[random.random(values.shape) < 0.2] = np.nan
    values[:, 0, 0] = np.nan
    data = xr.Dataset(
        {
            "bare": (DIMS, values, {"units": "K"}, {"_FillValue": None, "chunks": (7, 3, 5)}),
            "gappy": (DIMS, values.round(), {}, {"dtype": "i2", "_FillValue": -9}),
            "area": (("lon", "lat"), random.uniform(1, 2, (5, 4))),
            "land": (("lat", "lon"), random.integers(0, 2, (4, 5), "i1")),
        },
        {
            "time": xr.date_range("2000-11-20", periods=40, freq="5D"),
            "lat": [60.0, 30, 0, -30],
            "lon": np.arange(0.0, 360, 72),
            "height": 2.0,
        },
    )
    data.to_zarr(root / "a.zarr", consolidated=False)
    data[["area"]].isel(lat=slice(None, None, -1)).to_zarr(root / "area.zarr", consolidated=False)
    np.save(root / "by_lon.npy", random.uniform(1, 2, 5))


def draw(random):
    """The fields of a plain job, with `variable` among them."""

    def pick(*choices):
        return choices[random.integers(len(choices))]

    job = {"variable": pick("bare", "gappy"), "op": pick(*OPS)}
    cut, by, how = pick(
        *[(None, "", None)] * 2,
        ("time", "isel", 3),
        ("lat", "isel", -1),
        ("lat", "sel", 30),
        ("time", "sel", {"start": "2001-01", "stop": "2001-04"}),
        ("lon", "isel", {"start": 1, "stop": 4}),
    )
    job |= {by: {cut: how}} if cut else {}
    left = [dim for dim in DIMS if dim != cut or isinstance(how, dict)]

    def named(dim):
        return pick(dim, left.index(dim), left.index(dim) - len(left))

    way = pick("axis", "axis", "groupby", "window", "scan")
    if way == "window":
        dim = str(named(pick(*left)))
        job["window"] = {"size": {dim: pick(2, 3)}, "padding": {dim: pick("trailing", "same_lower")}}
        job["min_count"] = pick(0, 2)
    elif way == "scan" and job["op"] != "median":
        job["scan"] = named(pick(*left))
    elif way == "groupby":
        job["groupby"] = pick(
            "land", *(["time.month", {"by": "time", "freq": "QS"}] if "time" in left else [])
        )
    else:
        job["axis"] = [named(dim) for dim in left if random.random() < 0.5] or [named(left[0])]
        job |= pick({}, {}, {"keepdims": True}, {"min_count": 3})
    if job["op"] in ("sum", "mean", "std") and way != "window":
        job |= pick({}, *({"weights": each} for each in ("area", "coslat", "area.zarr", "by_lon.npy")))
    return job | pick({}, {}, {"where": "land"}) | pick({}, {}, {"skipna": True}, {"skipna": False})


def spellings(drawn):
    """By the name of each form."""
    variable = drawn["variable"]
    selection = {field: drawn[field] for field in ("sel", "isel") if field in drawn}
    step = {field: value for field, value in drawn.items() if field not in ("variable", *selection)}
    plain, expressed = dict(step), dict(step, of=variable)
    for field in {"weights", "where"} & step.keys():
        if step[field] == "coslat":
            plain[field], expressed[field] = {"coslat": "lat"}, {"coslat": "lat"}
        elif "." in step[field]:
            expressed[field] = {"uri": step[field]}
        else:
            plain[field] = {"uri": "a.zarr", "variable": step[field]}
    return {
        "plain": {"source": {"uri": "a.zarr", "variable": variable}, **plain, **selection},
        "variables": {"source": {"uri": "a.zarr", "variables": [variable]}, **plain, **selection},
        "of": {"source": "a.zarr", **expressed, **selection},
        "steps": {"source": "a.zarr", "steps": {"out": expressed}, **selection},
        "a step's selection": {"source": "a.zarr", "steps": {"out": expressed | selection}},
    }


def flags(drawn):
    """The same for `treefold reduce a.zarr`."""
    words = []
    for field, value in drawn.items():
        if field in ("sel", "isel"):
            ((dim, how),) = value.items()
            text = f"{how['start']}:{how['stop']}" if isinstance(how, dict) else how
            words += [f"--{field}={dim}={text}"]
        elif field == "window":
            ((dim, size),) = value["size"].items()
            words += [f"--rolling={dim}={size}", *["--center"] * (value["padding"][dim] != "trailing")]
        elif field == "groupby" and isinstance(value, dict):
            words += [f"--freq={value['freq']}"]
        elif isinstance(value, bool):
            words += [f"--{'' if value else 'no-'}{field}"]
        else:
            text = ",".join(map(str, value)) if isinstance(value, list) else value
            words += [f"--{field.replace('_', '-')}={text}"]
    return words
