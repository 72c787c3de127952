"""Random chains of xarray's calls, as text that runs on a lazy dataset and on a real one."""

import random

import numpy as np
import xarray as xr


def weather(calendar="standard", is_sorted=True) -> xr.Dataset:
    """Gaps in the values and in time, a falling latitude, whole numbers, and maps beside cubes."""
    rng = np.random.default_rng(3)
    time = xr.date_range("2000-11-20", periods=64, freq="8D", calendar=calendar).delete(range(20, 26))
    dims, shape = ("time", "lat", "lon"), (time.size, 4, 6)

    def gappy(values):
        return np.where(rng.random(values.shape) < 0.1, np.nan, values).astype(values.dtype)

    tas = gappy(rng.normal(1, 2, shape))
    tas[:, 0, 0] = np.nan
    variables = {
        "tas": (dims, tas, {"units": "K"}),
        "pr": (dims, gappy(rng.integers(0, 24, shape).astype("f4") / 8)),
        "k": (dims, rng.integers(-3, 6, shape)),
        "land": (dims[1:], rng.random(shape[1:])),
        "region": (dims[1:], rng.integers(1, 4, shape[1:])),
    }
    coords = {"time": time, "lat": [60.0, 20, -20, -60], "lon": np.arange(0, 360, 60)}
    dataset = xr.Dataset(variables, coords | {"band": ("lat", ["cold", "warm", "warm", "cold"])})
    return dataset if is_sorted else dataset.isel(lat=[2, 0, 3, 1], lon=[3, 5, 0, 1, 4, 2])


def _some(rng, items):
    return rng.sample(list(items), rng.randint(1, len(items)))


def _op(rng, more=()):
    return rng.choice(["sum", "mean", "min", "max", "std", "var", "count", "median", *more])


def elementwise(rng, x, dim):
    other = rng.choice(["ds.tas", "ds.land", "ds.k", "ds.lat", "2", "0.75", "mask", "np.float32(1.5)"])
    return rng.choice([
        f"x {rng.choice('+-*')} {other}", f"{other} {rng.choice('+-*')} x", f"x / (abs({other}) + 1)",
        f"x {rng.choice(['>', '<=', '!='])} {rng.choice(['0.7071', 'ds.land'])}", f"np.maximum(x, {other})",
        f"np.{rng.choice(['sin', 'arctan', 'abs', 'isnan', 'isfinite', 'square'])}(x * 1.0)", "-x", "x ** 2",
        f"np.hypot(x, {other})", f"np.fmin(x, {other})", "np.sqrt(abs(x))", "x.isnull()", "x.notnull()",
        "x.where(ds.land > 0.3)", "x.where(x > 0.7071)", f"x.where(ds.pr > 1, {other})", "x.where(mask > 0)",
        "x.where(ds.time.dt.season == 'DJF')", "x.fillna(0.5)", "x.clip(-1, 2)", "x.clip(min=ds.land)",
        "x.astype('float64')", "ds.k.isin([1, 4]) * x", "(ds.k % 3 + ds.k // 2) * x",
        "((ds.tas > 0) & ~(ds.pr > 1) | (ds.k == 2)) * x", "x + ds.tas.diff('time')",
    ])  # fmt: skip


def selection(rng, x, dim):
    n = x.sizes[dim]
    start, stop = sorted(rng.sample(range(n + 1), 2))
    positions = _some(rng, range(n))
    return rng.choice([
        f"x.isel({dim}={rng.randrange(-n, n)})", f"x.isel({dim}=slice({start}, {stop}))",
        f"x.isel({dim}=slice(None, None, {rng.choice([-1, 2, -3])}))", f"x.isel({dim}={sorted(positions)})",
        f"x.sel({dim}=x.{dim}[{start}])", f"x.sel({dim}=x.{dim}.values[{positions}])", f"x.sortby('{dim}')",
        "x.sel(time=slice('2001', '2001-09'))", "x.sel(time='2001-02')", "x.sel(lat=25, method='nearest')",
        "x.sel(time=x.time.dt.month.isin([1, 2, 12]))", "x.where(x.lat > -30, drop=True)",
        f"x.shift({dim}={rng.choice([1, -2])})", f"x.shift({dim}=1, fill_value=0)", f"x.diff('{dim}')",
        f"x.roll({dim}=2, roll_coords={rng.random() < 0.5})", f"x.rename({dim}='{dim}2')",
        f"x.transpose(..., '{dim}')", "x.assign_coords(lon=(x.lon + 180) % 360 - 180)",
    ])  # fmt: skip


def reduction(rng, x, dim):
    dims = _some(rng, x.dims)
    return rng.choice([
        f"x.{_op(rng, ['any', 'all'])}({dims})", f"x.{_op(rng)}('{dim}')", f"x.mean({dims}, skipna=False)",
        f"x.std('{dim}', ddof=1)", f"(x * 1.0).sum('{dim}', min_count=3)", f"x.quantile(0.3, {dims})",
        f"x.quantile([0.1, 0.9], '{dim}')", f"x.cumsum('{dim}')", f"x - x.mean('{dim}')",
        f"x.weighted(np.cos(np.deg2rad(ds.lat))).{rng.choice(['mean', 'sum', 'var'])}({dims})",
        f"x.weighted(ds.land).{rng.choice(['mean', 'std', 'sum_of_weights'])}('{dim}')",
        f"ds.tas.idxmax('{rng.choice(['time', 'lat', 'lon'])}')",
    ])  # fmt: skip


def groups(rng, x, dim):
    grouped = rng.choice([
        f"x.groupby('time.{rng.choice(['month', 'season', 'year'])}')", "x.groupby(x.time.dt.quarter)",
        "x.groupby('band')", "x.groupby(ds.region)", "x.groupby(['time.year', 'time.season'])",
        f"x.resample(time='{rng.choice(['MS', 'QS-DEC', '30D', 'YE'])}')",
        "x.resample(time='MS', closed='right', label='right')",
        f"x.groupby_bins('lat', [-90, -70, 20, 90], right={rng.random() < 0.5})",
        "x.groupby_bins(ds.land, [0, 0.4, 1])",
    ])  # fmt: skip
    if rng.random() < 0.25 and "[" not in grouped:
        return f"{grouped} - {grouped}.mean()"
    if rng.random() < 0.2:
        return f"{grouped}.{_op(rng)}(...)"
    return f"{grouped}.{_op(rng, ['first', 'last', 'cumsum'])}()"


def windows(rng, x, dim):
    size = rng.randint(2, 4)
    rolling = f"{dim}={size}, center={rng.random() < 0.5}, min_periods={rng.choice([None, 1, 2])}"
    blocks = f"{dim}={size}, boundary='{rng.choice(['trim', 'pad'])}', side='{rng.choice(['left', 'right'])}'"
    return rng.choice([f"x.rolling({rolling}).{_op(rng)}()", f"x.coarsen({blocks}).{_op(rng)}()"])


def combining(rng, x, dim):
    cut = rng.randint(0, x.sizes[dim])
    head, tail = f"x.isel({dim}=slice({cut}))", f"x.isel({dim}=slice({cut}, None))"
    pair = rng.sample(list(x.dims), min(2, len(x.dims)))
    mode = rng.choice(["constant", "edge", "wrap", "reflect"])
    return rng.choice([
        f"xr.concat([{tail}, {head}], '{dim}', data_vars='minimal')", "xr.concat([x, x * 2], 'run')",
        f"xr.concat([{head}, x], 'copy', join='outer', coords='minimal', compat='override')",
        f"xr.align({head}, {tail}, join='outer')[{rng.randint(0, 1)}]", f"{head}.combine_first(x + 1)",
        f"xr.merge([{tail}, ds.land.rename('other')], join='outer', compat='override')",
        f"x.stack(cell={pair})", f"x.stack(cell={pair}).cumsum('cell').unstack('cell')", "x.unstack()",
        f"x.stack(cell={pair}).isel(cell=slice(1, None, 2))", "x.expand_dims(member=2)",
        f"x.pad({dim}=(1, 2), mode='{mode}').drop_vars('{dim}', errors='ignore')",
        "x.reindex(lon=[60, 7, 0])",
        "xr.where(x > 0.7071, x, ds.land)", "xr.broadcast(x, ds.land)[0]", "xr.zeros_like(x) + ds.k",
        f"x.rolling({dim}=2).construct('pair')",
        f"x.coarsen({dim}=2, boundary='trim').construct({dim}=('a', 'b'))",
        f"xr.cov(x, ds.tas, '{dim}')", f"xr.dot(x, ds.land, dim='{dim}')", f"x.differentiate('{dim}')",
        f"x.integrate('{dim}')", f"x.isel({dim}=abs(ds.k[0, 0, 0].variable) % {x.sizes[dim]})",
        f"xr.apply_ufunc(lambda a: np.nanmax(a, -1) - a[..., 0], x, input_core_dims=[['{dim}']])",
        "x.groupby('time.year').map(lambda year: year - year.mean('time'))",
    ])  # fmt: skip


def names(dataset):
    """What a chain's text may use."""
    mask = xr.DataArray([1, 0, 2, 1, 0, 1], {"lon": np.arange(0, 360, 60)})
    return {"ds": dataset, "np": np, "xr": xr, "mask": mask}


def chain(seed, dataset):
    """Lines that each assign to `x`, and what xarray makes of them. Calls that xarray refuses are redrawn."""
    rng = random.Random(seed)
    lines = [rng.choice(["ds.tas", "ds.tas", "ds.pr", "ds.k", "ds[['tas', 'k']]", "ds[['pr', 'land']]"])]
    x = eval(lines[0], names(dataset))
    for _ in range(rng.randint(2, 7)):
        if not x.dims or 0 in x.sizes.values():
            break
        draw = rng.choice(
            [elementwise, elementwise, selection, selection, reduction, groups, windows, combining, combining]
        )
        line = draw(rng, x, rng.choice(list(x.dims)))
        try:
            made = eval(line, {**names(dataset), "x": x})
        except Exception:
            continue
        arrays = list(made.values()) if isinstance(made, xr.Dataset) else [made]
        if not arrays or not all(array.size and array.dtype.kind != "O" for array in arrays):
            continue
        if any(array.dtype.kind == "M" for array in arrays):
            return [*lines, line], made
        if any(array.dtype.kind == "b" for array in arrays):  # NumPy sums bools in surprising dtypes.
            line, made = f"({line}) * 1", made * 1
        lines.append(line)
        x = made
    return lines, x


def run(lines, dataset):
    x = None
    for line in lines:
        x = eval(line, {**names(dataset), "x": x})
    return x
