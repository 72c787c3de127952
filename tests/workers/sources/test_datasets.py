"""Files that differ in their variables, or whose names hold labels, as one dataset."""

import numpy as np
import pytest
import xarray as xr

from tests.support import direct
from tests.support.sources import loaded, opened, refused, values_of
from treefold_engine.arrays.decoded import read_decoded
from treefold_engine.job.sources import StoredSource
from treefold_workers.sources import describe
from treefold_workers.sources.opening import Files
from treefold_workers.sources.surveys import surveyors
from treefold_workers.storage import Access

START = np.datetime64("2000-01-01", "ns")


def write(path, days, names="v", offset=0, x=(10, 20), **coords):
    """Each file counts its dates from its own first."""
    values = offset + np.add.outer(np.array(days, "f4"), [0, 0.5])
    variables = {name: (("time", "x"), values + 100 * ord(name[0])) for name in names.split()}
    time = START + np.array(days, "m8[D]")
    dataset = xr.Dataset(variables, {"time": time, "x": list(x), **coords})
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.to_zarr(path, consolidated=False) if path.suffix == ".zarr" else dataset.to_netcdf(path)
    return dataset


def dataset_of(folder, uri="*.nc", **fields):
    return Files(StoredSource(uri=uri, **fields), Access((str(folder),)), "source")


def as_array(variable):
    values, missing = read_decoded(variable.source)
    coords = {name: loaded(variable.sibling(name)) for name in variable.coordinate_names()}
    return xr.DataArray(np.where(missing, np.nan, values), coords, variable.dims)


@pytest.mark.parametrize("seed", range(6))
def test_any_division_of_variables_and_days_among_files_is_xarrays_merge(tmp_path, seed):
    rng, ending, written = np.random.default_rng(seed), "zarr" if seed == 5 else "nc", []
    for days in np.split(rng.permutation(9) if seed % 2 else np.arange(9), [2, 3, 6]):
        for names in np.split(rng.permutation(["u", "v", "w"]), sorted(rng.integers(0, 4, 2)))[:2]:
            if len(names):
                path = tmp_path / f"{rng.integers(10**6)}.{ending}"
                written.append(write(path, sorted(days), " ".join(names)))
    expected = xr.merge(written, join="outer", compat="no_conflicts")
    files = dataset_of(tmp_path, f"*.{ending}")
    for name in expected:
        xr.testing.assert_equal(as_array(files.member(name)), expected[name])
        xr.testing.assert_equal(as_array(opened(tmp_path, f"*.{ending}", variable=name)), expected[name])


def test_a_list_as_a_shell_expands_it_is_merged_in_the_order_of_its_dates(tmp_path):
    parts = [write(tmp_path / "u_1.nc", [1], "u"), write(tmp_path / "v_0.nc", [0, 1], "v")]
    found = as_array(opened(tmp_path, ["u_1.nc", "v_0.nc"], variable="u"))
    xr.testing.assert_equal(found, xr.merge(parts, join="outer", compat="no_conflicts").u)


def test_a_download_from_cmip(tmp_path):
    for name, height in ("tas", 2.0), ("uas", 10.0):
        for month, ends in enumerate([[0, 31], [31, 60]]):
            time = ("time", [ends[1]], {"units": "days since 2000-01-01", "bounds": "time_bnds"})
            variables = {name: (("time", "x"), [[month, height]]), "time_bnds": (("time", "side"), [ends])}
            xr.Dataset(variables, {"time": time, "x": [1, 2], "height": height}).to_netcdf(
                tmp_path / f"{name}_{month}.nc"
            )
    xr.Dataset({"area": ("x", [3.0, 1])}, {"x": [1, 2]}).to_netcdf(tmp_path / "area.nc")
    job = {"source": "*.nc", "of": "tas + uas", "op": "mean", "weights": "area", "groupby": "time.month"}
    assert direct.run(job | {"axis": ["time", "x"]}, tmp_path).only.tolist() == [3, 4.5]
    files = dataset_of(tmp_path)
    assert files.member("uas").coordinate_names() == ["time", "x"]
    assert files.member("time_bnds").labels().values.tolist() == [[0, 31], [31, 60]]
    every = direct.run({"source": {"uri": "*.nc", "variables": "*"}, "op": "max"}, tmp_path)
    assert [every[name] for name in ("area", "tas", "uas")] == [3, 2, 10]
    shapes = {
        name: each["shape"] for name, each in describe("*.nc", Access((str(tmp_path),)))["variables"].items()
    }
    assert (shapes["area"], shapes["uas"], shapes["time"]) == ([2], [2, 2], [2])

    time = ("time", [31], {"units": "days since 2000-01-01"})
    xr.Dataset({"ps": (("time", "x"), [[1, 2]])}, {"time": time}).to_netcdf(tmp_path / "ps.nc")
    with refused("invalid_request", "end of their bounds", "ps.nc"):
        opened(tmp_path, "*.nc", variable="ps")


def test_each_variable_has_its_own_overlaps_and_units(tmp_path):
    write(tmp_path / "u.nc", [0, 1, 2], "u")
    first, second = write(tmp_path / "v0.nc", [0, 1]), write(tmp_path / "v1.nc", [1, 2], offset=7)
    with refused("invalid_request", "v0.nc", "v1.nc", "2000-01-02"):
        opened(tmp_path, "*.nc", variable="v")
    found = opened(tmp_path, "*.nc", variable="v", overlap="last")
    xr.testing.assert_equal(as_array(found), second.combine_first(first).v)
    second.v.attrs["units"] = "mm"
    second.isel(time=[1]).to_netcdf(tmp_path / "v1.nc")
    assert dataset_of(tmp_path).member("u").shape == (3, 2)
    with refused("invalid_request", "v1.nc", "'mm'"):
        dataset_of(tmp_path).member("v")


def test_variables_on_other_grids_are_refused(tmp_path):
    write(tmp_path / "u.nc", [0], "u")
    write(tmp_path / "v.nc", [0], "v", x=(15, 25))
    with refused("invalid_request", "'x' in", "v.nc has other values"):
        direct.run({"source": "*.nc", "of": "u * v", "op": "sum"}, tmp_path)


def test_without_labels_variables_are_aligned_only_where_that_is_certain(tmp_path):
    def save(name, **variables):
        xr.Dataset({key: ("time", each) for key, each in variables.items()}).to_netcdf(tmp_path / name)

    save("0.nc", u=[1, 2], n=np.array([5, 6], "i1"))
    save("1.nc", u=[3])
    save("2.nc", u=[4], n=np.array([7], "i1"))
    save("v.nc", v=[1, 1, 2, 2])
    np.testing.assert_equal(as_array(opened(tmp_path, "*.nc", variable="n")).values, [5, 6, np.nan, 7])
    assert direct.run({"source": "*.nc", "of": "u * v + n", "op": "sum"}, tmp_path).only == 29
    save("v.nc", v=[1, 1, 2])
    with refused("invalid_request", "v.nc", "No labels"):
        opened(tmp_path, "*.nc", variable="v")


def test_a_scalar_that_differs_between_stacked_files_is_a_coordinate(tmp_path):
    layers = [
        xr.Dataset({"v": ("x", [day, 1.0])}, {"time": START + np.timedelta64(day, "D"), "sun": sun, "z": 2})
        for day, sun in [(3, 30.0), (1, 45.0), (2, 10.0)]
    ]
    for number, layer in enumerate(layers):
        layer.to_netcdf(tmp_path / f"{number}.nc")
    expected = xr.concat(layers, "time", coords="different", compat="equals", data_vars="all").sortby("time")
    xr.testing.assert_equal(as_array(opened(tmp_path, "*.nc")), expected.v)
    assert direct.run({"source": "*.nc", "of": "v", "where": "sun > 20", "op": "sum"}, tmp_path).only == 6


def test_maps_of_two_variables_at_two_times_do_not_meet(tmp_path):
    for day, name in enumerate("uv"):
        time = START + np.timedelta64(day, "D")
        xr.Dataset({name: ("x", [1.0])}, {"time": time}).to_netcdf(tmp_path / f"{name}.nc")
    np.testing.assert_equal(values_of(tmp_path, "*.nc", variable="v"), [[np.nan], [1]])


def test_members_are_each_joined_from_their_own_files(tmp_path):
    divisions = {"r2": [[0], [1, 2, 3]], "r10": [[0, 1], [2, 3]], "r1": [[1, 2]]}
    members = []
    for number, (member, files) in enumerate(divisions.items()):
        parts = [
            write(tmp_path / f"v_{member}_gn_{days[0]}.nc", days, offset=number, seed=number)
            for days in files
        ]
        members.append(
            xr.concat(parts, "time", coords="minimal", compat="equals").assign_coords(member=member)
        )
    expected = xr.concat(members, "member", join="outer", coords="different", compat="equals")
    expected = expected.sel(member=["r1", "r2", "r10"]).v
    xr.testing.assert_equal(as_array(opened(tmp_path, "v_{member}_*.nc")), expected)
    found = direct.run({"source": "v_{member}_*.nc", "op": "mean", "axis": "member"}, tmp_path).only
    np.testing.assert_allclose(found, expected.mean("member"), rtol=1e-15)
    write(tmp_path / "v_r1_gr_2.nc", [2])
    with refused("invalid_request", "v_r1_gn_1.nc", "v_r1_gr_2.nc", "overlap"):
        opened(tmp_path, "v_{member}_*.nc")


@pytest.mark.parametrize(
    ("pattern", "names", "labels"),
    [
        ("{n}.npy", ["850.npy", "1000.npy"], [850, 1000]),
        ("m{n}.npy", ["m01.npy", "m1.npy"], ["01", "1"]),
        ("*_{n}.npy", ["a_b_x.npy", "c_y.npy"], ["x", "y"]),
        ("{n}/**/{n}.npy", ["a/a.npy", "b/c/d/b.npy", "b/a.npy"], ["a", "b"]),
        ("{n:B0[48]}.npy", ["B04.npy", "B08.npy", "B05.npy"], ["B04", "B08"]),
        ("[{]x}/a+({n}).npy", ["{x}/a+(1).npy", "{x}/a+(2).npy"], [1, 2]),
        ("{n:%Y/%j}.npy", ["2019/365.npy", "2020/060.npy", "2020/abc.npy"], ["2019-12-31", "2020-02-29"]),
        ("{n:%Y}/{n:%d%b%Y}.npy", ["2020/30Jan2020.npy", "2020/01Feb2020.npy"], ["2020-01-30", "2020-02-01"]),
    ],
)
def test_what_a_field_matches(tmp_path, pattern, names, labels):
    for number, name in enumerate(names):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        np.save(tmp_path / name, [number])
    variable = opened(tmp_path, pattern)
    assert read_decoded(variable.source)[0].tolist() == [[0], [1]]
    found = variable.sibling("n").labels().values
    assert (found.astype("M8[D]").astype(str) if "%" in pattern else found).tolist() == labels


def test_fields_name_variables_and_several_dimensions(tmp_path):
    for value, name in enumerate(["a/1/red", "a/1/nir", "a/2/red", "b/2/red", "b/2/nir"]):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        xr.Dataset({"data": ("x", np.array([value], "u1"))}, {"x": [5]}).to_netcdf(tmp_path / f"{name}.nc")
    files = dataset_of(tmp_path, "{site}/{run}/{variable}.nc")
    assert files.member("red").dims == ("site", "run", "x")
    np.testing.assert_equal(as_array(files.member("red")).values[..., 0], [[0, 2], [np.nan, 3]])
    np.testing.assert_equal(as_array(files.member("nir")).values[..., 0], [[1, np.nan], [np.nan, 4]])
    assert not files.has("data")
    job = {"source": "{site}/{run}/{variable}.nc", "of": "nir + red", "sel": {"site": "b"}, "op": "sum"}
    assert direct.run(job, tmp_path).only == 7


@pytest.mark.parametrize(
    ("uri", "code", "words"),
    [
        ("{time:%Y%m%d}.nc", "invalid_request", "has the dimension 'time' already"),
        ("{day:%Y%d%m}.nc", "invalid_request", "20000131.nc"),
        ("{day:%Q}.nc", "invalid_request", "%Y"),
        ("{day}{day:%d}.nc", "invalid_request", "both a date and text"),
        ("{variable}.nc", "invalid_request", "has 2"),
        (["{a}.nc", "{b}.nc"], "invalid_request", "same ones"),
        ("{a}/../*.nc", "forbidden", ".."),
        ("../{a}.nc", "forbidden", ""),
        ("{a}.link", "forbidden", "out.link"),
        ("{a}.grib", "unreadable_source", "No file matches"),
    ],
)
def test_patterns_that_are_refused(tmp_path, uri, code, words):
    write(tmp_path / "root/20000131.nc", [0], "u v")
    write(tmp_path / "out.nc", [0], "u v")
    (tmp_path / "root/out.link").symlink_to(tmp_path / "out.nc")
    with refused(code, words):
        opened(tmp_path / "root", uri, variable="v")


def test_a_name_with_braces_is_taken_literally(tmp_path):
    np.save(tmp_path / "{a}.npy", [1])
    assert opened(tmp_path, "{a}.npy").shape == (1,)


def test_a_variable_is_looked_for_only_in_its_own_files(tmp_path, monkeypatch):
    for name in "abcd":
        for day in range(3):
            write(tmp_path / f"{name}{day}.nc", [day], name)
    visits, take = [], surveyors.take_survey
    monkeypatch.setattr(surveyors, "take_survey", lambda *given: visits.append(given) or take(*given))
    direct.run({"source": "*.nc", "of": "a + b + c + d", "op": "sum"}, tmp_path)
    assert len(visits) == 11 + 3 * 3
    visits.clear()
    (tmp_path / "c1.nc").write_bytes((tmp_path / "c1.nc").read_bytes()[:500])
    with refused("unreadable_source", "c1.nc"):
        direct.run({"source": "*.nc", "of": "a", "op": "sum"}, tmp_path)
    assert len(visits) == 1
