"""Programs in the shapes of xarray's manual and analysts' notebooks. Each takes the function that opens."""

import numpy as np
import pandas as pd
import xarray as xr

PROGRAMS = []


def program(function):
    PROGRAMS.append(function)
    return function


def write_files(folder):
    rng = np.random.default_rng(25)

    def noise(mean, spread, coords, gaps=0.0):
        values = rng.normal(mean, spread, [len(each) for each in coords.values()]).astype("f4")
        return xr.DataArray(np.where(rng.random(values.shape) < gaps, np.nan, values), coords, list(coords))

    def write(name, encoding=None, **arrays):
        xr.Dataset(arrays).to_netcdf(folder / f"{name}.nc", encoding=encoding)

    globe = {"lat": np.linspace(75, -75, 6), "lon": np.arange(0.0, 360, 45)}
    air = noise(281, 7, {"time": pd.date_range("2013-12-10", periods=200, freq="6h"), **globe})
    write(
        "air", {"air": {"dtype": "i2", "scale_factor": 0.01, "add_offset": 280, "_FillValue": -999}}, air=air
    )
    months = xr.date_range("1990", periods=72, freq="MS", calendar="noleap")
    sst = noise(290, 2, {"time": months, **globe}).assign_attrs(units="K")
    write("sst", sst=sst.where((sst.lat < 40) | (sst.lon > 50)))
    days = {"time": pd.date_range("2001", "2003-12-31"), "lat": [50.0, 45], "lon": [-5.0, 0, 5]}
    write("daily", tmax=noise(15, 8, days, 0.01), pr=noise(-1, 6, days).clip(0))

    sea = {"depth": [5.0, 40, 150, 700], "y": np.linspace(-70, -30, 5), "x": np.linspace(-170, 170, 6)}
    floor = xr.DataArray(rng.integers(0, 5, (5, 6)), dims=["y", "x"])
    is_wet = xr.DataArray(np.arange(4), dims="depth") < floor
    state = {"temp": (6, 4), "salt": (35, 0.4), "v": (0, 0.1), "dz": (90, 4)}
    ocean = {name: noise(*draw, {"time": months[:24], **sea}).where(is_wet) for name, draw in state.items()}
    bent = ocean["dz"].y + 4 * np.cos(ocean["dz"].x)
    write("ocean", **{name: each.assign_coords(geolat=bent) for name, each in ocean.items()}, levels=floor)
    ice = noise(0, 0.1, {"time": pd.date_range("2010-02-15", periods=365), "y": range(3), "x": range(4)})
    write("ice", aice=(ice + 0.3 - 0.5 * np.cos(np.arange(365) / 58)[:, None, None]).clip(0, 1))

    starts = pd.date_range("2013-12-12", periods=8, freq="2D")
    runs = {"member": range(5), "init": starts, "lead": pd.to_timedelta([1, 2, 4], "D"), **globe}
    write("ensemble", air=noise(281, 7, runs))
    for month in pd.date_range("2020", periods=6, freq="MS"):
        write(f"ozone_{month:%Y%m}", ozone=noise(300, 20, globe, 0.1).assign_attrs(start=f"{month:%Y%m%d}"))
    pixels = {"y": 9000.0 - 30 * np.arange(8), "x": 30.0 * np.arange(6)}
    visits = {"time": pd.date_range("2021-01-03T10:20", periods=30, freq="12D"), **pixels}
    bands = {
        name: noise(mean, 400, visits).clip(1).astype("u2") for name, mean in (("red", 900), ("nir", 2500))
    }
    write("scenes", **bands, scl=(noise(5, 2, visits).clip(0, 11)).astype("u1"))
    write("cover", cover=xr.DataArray(rng.choice(np.int8([10, 30, 80]), (8, 6)), pixels))


def area_mean(x):
    return x.weighted(np.cos(np.deg2rad(x.lat))).mean(("lat", "lon"))


@program
def a_quick_overview(open_):
    air = open_("air.nc").air
    celsius = air - 273.15
    celsius.attrs = air.attrs | {"units": "degC"}
    table = celsius.isel(lat=1, lon=slice(3)).to_pandas().describe()
    return celsius.sel(time="2014-01").mean("time").T, xr.DataArray(table), air.loc["2014-01-03", 15, 90:180]


@program
def seasons_weighed_by_month_length(open_):
    ds = open_("sst.nc") - 290
    length = ds.time.dt.days_in_month
    weights = length.groupby("time.season") / length.groupby("time.season").sum()
    weighed = (ds * weights).groupby("time.season").sum(dim="time")
    plain = ds.groupby("time.season").mean("time")
    return (weighed - plain).where(pd.notnull(plain["sst"][0]))


@program
def bands_of_a_curved_grid(open_):
    temp = open_("ocean.nc").temp.isel(depth=0)
    return temp.groupby_bins("geolat", np.arange(-80, -19, 15), labels=[-72, -57, -42, -27]).mean(...)


@program
def a_gap_filled_by_climatology(open_):
    tmax = open_("daily.nc").tmax
    both = xr.Dataset(
        {"seen": tmax, "filled": tmax.groupby("time.month").fillna(tmax.groupby("time.month").mean())}
    )
    return both.sel(time="2002").mean(["lat", "lon"]).to_dataframe().to_xarray()


@program
def a_ufunc_along_one_dimension(open_):
    air, finer = open_("air.nc").air.sortby("lat").isel(time=slice(3)), np.linspace(-70, 70, 9)
    return xr.apply_ufunc(
        np.interp, finer, air.lat, air.chunk({"time": 2}), input_core_dims=[["fine"], ["lat"], ["lat"]],
        output_core_dims=[["fine"]], vectorize=True, dask="parallelized", output_dtypes=[air.dtype],
    )  # fmt: skip


@program
def a_mask_assigned_by_label(open_):
    ds = open_("air.nc")
    ds["zone"] = xr.full_like(ds.air.isel(time=0, drop=True), 0)
    ds["zone"].loc[{"lat": slice(50, 0), "lon": [0, 45]}] = 1
    ds["zone"] = xr.where(ds.lat < -40, 2, ds.zone)
    ds["air"][{"time": -1}] = np.nan
    return ds.air.groupby(ds.zone.compute()).mean(), ds.air.count("time")


@program
def the_diurnal_cycle_in_local_time(open_):
    air = open_("air.nc").air
    hour = ((air.time.dt.hour + air.lon / 15) % 24 // 6).rename("quarter")
    cycle = (air - air.resample(time="D").mean().reindex_like(air, method="ffill")).groupby(hour).mean()
    return cycle, cycle.idxmax("quarter")


@program
def a_detrended_index_and_its_teleconnection(open_):
    sst = open_("sst.nc").sst
    anomaly = sst.groupby("time.month") - sst.sel(time=slice("1991", "1994")).groupby("time.month").mean()
    fit = anomaly.polyfit("time", 1)
    residue = anomaly - xr.polyval(anomaly.time, fit.polyfit_coefficients)
    index = area_mean(residue.sel(lat=slice(20, -20), lon=slice(170, 280)))
    return xr.concat([xr.corr(index.shift(time=lag), residue, "time") for lag in (0, 3)], "lag")


@program
def composites_of_warm_and_cold_events(open_):
    sst = open_("sst.nc").sst
    index = area_mean(sst).rolling(time=3, center=True).mean().dropna("time")
    index = (index - index.mean()) / index.std()
    warm, cold = sst.sel(time=index.time[index > 0.5]), sst.where(index < -0.5, drop=True)
    return warm.mean("time") - cold.mean("time")


@program
def leading_patterns(open_):
    sst = open_("sst.nc").sst
    flat = (sst - sst.mean("time")).stack(cell=("lat", "lon")).dropna("cell", how="all")
    _, strengths, patterns = np.linalg.svd(flat, full_matrices=False)
    first = flat.isel(time=0, drop=True).copy(data=abs(patterns[0])).unstack()
    return first, xr.DataArray(strengths[:3])


@program
def a_power_spectrum(open_):
    series = open_("air.nc").air.sel(lat=15)
    spectrum = xr.apply_ufunc(
        np.fft.rfft, series - series.mean("time"), input_core_dims=[["time"]],
        output_core_dims=[["frequency"]], dask="allowed",
    )  # fmt: skip
    return (abs(spectrum) ** 2).mean("lon")


@program
def warming_stripes_and_their_ranks(open_):
    sst = open_("sst.nc").sst.convert_calendar("standard")
    sst = sst.assign_coords(lon=(sst.lon + 180) % 360 - 180).sortby("lon").sel(lon=slice(-50, 100))
    years = area_mean(sst).groupby("time.year").mean(keep_attrs=True)
    stripes = years - years.where(years.year < 1993, drop=True).mean()
    return stripes, stripes.sortby(stripes, ascending=False).year, stripes.compute().rank("year")


@program
def marine_heatwave_days(open_):
    tmax = open_("daily.nc").tmax
    nearby = tmax.rolling(time=11, center=True, min_periods=1).construct("near")
    limit = nearby.groupby("time.dayofyear").quantile(0.7, ["time", "near"])
    is_hot = tmax.groupby("time.dayofyear") > limit
    return (is_hot.rolling(time=3).sum() == 3).resample(time="YS").sum()


@program
def dry_spells_by_running_totals(open_):
    is_dry = open_("daily.nc").pr < 1
    so_far = is_dry.cumsum("time")
    length = so_far - so_far.where(~is_dry).ffill("time").fillna(0)
    return length.groupby("time.year").max()


@program
def return_levels_of_rain(open_):
    from scipy import stats

    peaks = open_("daily.nc").pr.resample(time="QS-DEC").max()

    def level(series):
        return stats.gumbel_r.ppf(0.98, *stats.gumbel_r.fit(series))

    return xr.apply_ufunc(level, peaks, input_core_dims=[["time"]], vectorize=True, dask="parallelized")


@program
def water_years(open_):
    pr = open_("daily.nc").pr
    pr.coords["water_year"] = pr.time.dt.year + (pr.time.dt.month >= 10)
    so_far = pr.groupby("water_year").cumsum()
    so_far["water_year"] = pr.water_year
    share = so_far.groupby("water_year") / pr.groupby("water_year").sum()
    return (share < 0.5).groupby("water_year").sum()


@program
def quantile_mapping(open_):
    ds, levels = open_("daily.nc"), np.linspace(0.05, 0.95, 7)
    model, seen = ds.tmax.sel(time="2001") * 1.2, ds.tmax.sel(time="2002")
    shift = seen.quantile(levels, "time") - model.quantile(levels, "time")
    place = abs(model.fillna(0) - model.quantile(levels, "time")).argmin("quantile")
    return model + shift.isel(quantile=place.compute()).drop_vars("quantile")


@program
def an_overturning_streamfunction(open_):
    ds = open_("ocean.nc")
    transport = (ds.v * ds.dz).sum("x").mean("time")
    psi = transport.cumsum("depth") - transport.sum("depth")
    return psi, psi.sel(y=-50, method="nearest").max().expand_dims("section")


@program
def transport_in_density_classes(open_):
    ds = open_("ocean.nc").isel(time=slice(6))
    density = 1027 - 0.15 * (ds.temp - 10) + 0.78 * (ds.salt - 35)
    edges = np.arange(1026, 1030.0)
    layers = [ds.v.where((density > a) & (density <= a + 1)).sum(["depth", "x"]) for a in edges]
    return xr.concat(layers, pd.Index(edges, name="density")).mean("time")


@program
def the_sea_floor_and_the_mixed_layer(open_):
    ds = open_("ocean.nc")
    bottom = ds.temp.ffill("depth").isel(depth=-1)
    by_level = ds.temp.isel(depth=(ds.levels - 1).clip(0).compute())
    mixed = ds.depth.where(abs(ds.temp - ds.temp.isel(depth=0)) > 2).min("depth")
    return bottom.mean("time"), by_level.mean("time"), mixed.groupby("time.season").median()


@program
def a_temperature_and_salinity_census(open_):
    ds = open_("ocean.nc").isel(time=0)
    wet = ds[["temp", "salt", "dz"]].stack(cell=[...]).dropna("cell")
    counts, *_ = np.histogram2d(wet.temp, wet.salt, [np.arange(-6, 19, 6), [33, 35, 37]], weights=wet.dz)
    return xr.DataArray(counts)


@program
def gradients_and_heat_content(open_):
    ds = open_("ocean.nc")
    shear = ds.v.differentiate("x") - (ds.v.roll(x=-1) - ds.v.roll(x=1)) / 136
    heat = (4e6 * ds.temp.fillna(0)).sel(depth=slice(0, 200)).integrate("depth")
    return shear.std("time"), heat.diff("time").coarsen(time=6, boundary="trim").mean()


@program
def the_season_of_sea_ice(open_):
    cover = open_("ice.nc").aice
    is_ice = xr.where(cover > 0.15, 1, 0)
    lasting = is_ice.rolling(time=5).sum()
    advance = xr.where(lasting == 5, 1, 0).argmax("time") - 3
    retreat = cover.sizes["time"] - is_ice.isel(time=slice(None, None, -1)).argmax("time")
    return xr.merge([advance.rename("advance"), (retreat - advance).rename("duration")]).where(
        is_ice.any("time")
    )


@program
def tercile_probabilities(open_):
    air = open_("ensemble.nc").air
    past, latest = air.isel(init=slice(-1)), air.isel(init=-1)
    low, high = past.quantile([1 / 3, 2 / 3], ["member", "init"]).transpose("quantile", ...)
    above = latest.where(latest > high).count("member") / latest.member.size
    return xr.concat([(latest < low).mean("member"), above], "tercile", coords="minimal", compat="override")


def verified(open_):
    members = open_("ensemble.nc").air
    return members, open_("air.nc").air.sel(time=members.init + members.lead)


@program
def anomaly_correlation_and_spread(open_):
    members, truth = verified(open_)
    normal = open_("air.nc").air.mean("time")
    said, seen = members.mean("member") - normal, truth - normal
    skill = area_mean(said * seen) / np.sqrt(area_mean(said**2) * area_mean(seen**2))
    return skill.mean("init"), np.sqrt(area_mean(members.var("member", ddof=1))).mean("init")


@program
def a_rank_histogram(open_):
    members, truth = verified(open_)
    rank = (members < truth).sum("member").rename("rank").drop_vars("time")
    return rank.groupby(rank.compute()).count()


@program
def files_without_a_time_axis(open_):
    maps = [open_(f"ozone_2020{month:02}.nc").ozone for month in range(1, 7)]
    dated = [each.assign_coords(time=pd.to_datetime(each.start)).expand_dims("time") for each in maps]
    ozone = xr.combine_nested(dated, "time", combine_attrs="drop_conflicts")
    return ozone.mean("lon").interpolate_na("time"), ozone.resample(time="QS").mean().pad(
        lon=(0, 1), mode="wrap"
    )


@program
def values_at_stations(open_):
    air = open_("air.nc").air
    sites = pd.DataFrame(
        {"lat": [48.0, -33], "lon": [11.0, 151]}, pd.Index(["a", "b"], name="site")
    ).to_xarray()
    nearest = air.sel(lat=sites.lat, lon=sites.lon, method="nearest")
    return nearest.resample(time="W").max(), air.interp(lat=sites.lat, lon=sites.lon).mean("time")


def greenness(open_):
    scenes = open_("scenes.nc")
    clear = scenes[["red", "nir"]].where(~scenes.scl.isin([3, 8, 9]))
    return (clear.nir - clear.red) / (clear.nir + clear.red)


@program
def the_phenology_of_a_field(open_):
    ndvi = greenness(open_).resample(time="MS").median().interpolate_na("time").bfill("time")
    peak = ndvi.fillna(-1).idxmax("time")
    rising = ndvi.where(ndvi.time < peak).differentiate("time", datetime_unit="D")
    return peak.dt.dayofyear, rising.max("time"), ndvi.max("time") - ndvi.min("time")


@program
def change_by_land_cover(open_):
    ndvi, cover = greenness(open_), open_("cover.nc").cover
    change = ndvi.sel(time=slice("2021-07", None)).mean("time") - ndvi.sel(time=slice("2021-06")).mean("time")
    hectares = {int(code): float((cover == code).sum()) * 0.09 for code in np.unique(cover)}
    return change.groupby(cover).std(), xr.DataArray(pd.Series(hectares))


@program
def a_stretched_picture(open_):
    bands = open_("scenes.nc")[["red", "nir"]].median("time").to_dataarray("band")
    low, high = (bands.quantile(q).item() for q in (0.02, 0.98))
    picture = ((bands - low) / (high - low)).clip(0, 1) ** 0.8
    return picture.coarsen(y=2, x=2).mean().transpose("y", "x", "band")
