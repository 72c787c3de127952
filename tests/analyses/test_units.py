"""Units: two spellings are one unit, two units never mix unasked, and `.to` converts."""

import cf_units
import numpy as np
import pytest
import xarray as xr

from tests.support import direct
from treefold_engine import units
from treefold_engine.errors import TreefoldError

VARIABLES = {
    "model": ("K", [284.15, 286.15]),
    "seen": ("degrees C", [10.0, 11.0]),
    "normal": ("kelvin", [283.15, 283.15]),
    "u": ("m/s", [3.0, 6.0]),
    "v": ("m s**-1", [4.0, 8.0]),
    "pr": ("kg m-2 s-1", [1 / 86400, 3 / 86400]),
    "salt": ("1e-3", [34.0, 36.0]),
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    root = tmp_path_factory.mktemp("units")
    data = {name: ("x", values, {"units": own}) for name, (own, values) in VARIABLES.items()}
    xr.Dataset(data).to_netcdf(root / "a.nc", engine="h5netcdf")
    return lambda **job: direct.run({"source": "a.nc", **job}, root).labelled


@pytest.mark.parametrize(
    ("one", "other"),
    [("m/s", "m s-1"), ("kg/m2/s", "kg m**-2 s**-1"), ("C", "degree_Celsius"), ("mb", "hPa"), ("gpm", "m")],
)
def test_two_spellings_are_one_unit(one, other):
    assert units.same(one, other)


@pytest.mark.parametrize(("one", "other"), [("K", "degC"), ("%", "1"), ("s", "Hz"), ("apples", "pears")])
def test_other_units_differ(one, other):
    assert not units.same(one, other)


@pytest.mark.parametrize(
    "text",
    ["model - seen", "model > seen", "maximum(model, seen)", "where(u > 4, model, seen)", "seen + model"],
)
def test_arrays_in_other_units_are_refused(run, text):
    with pytest.raises(TreefoldError, match=r"\.to\(") as error:
        run(of=text)
    assert "'K'" in error.value.detail and "'degrees C'" in error.value.detail


@pytest.mark.parametrize(
    ("text", "values", "written"),
    [
        ("model - seen.to('K')", [1, 2], "K"),
        ("model.to('degC')", [11, 13], "degC"),
        ("seen.to('F')", [50, 51.8], "F"),
        ("(model - normal).to('degF')", [1.8, 5.4], "degF"),
        ("(normal + (model - normal)).to('degC')", [11, 13], "degC"),
        ("pr.to('mm/day')", [1, 3], "mm/day"),
        ("hypot(u, v)", [5, 10], "m/s"),
        ("model + (u > 4)", [284.15, 287.15], None),
    ],
)
def test_conversions(run, text, values, written):
    result = run(of=text)
    np.testing.assert_allclose(result, values, rtol=1e-13)
    assert result.attrs.get("units") == written


def test_a_spread_is_a_difference(run):
    steps = {"spread": {"of": "model", "op": "std"}, "out": "spread.to('degC')"}
    assert run(steps=steps) == pytest.approx(1)


@pytest.mark.parametrize(
    ("text", "words"), [("u.to('K')", "cannot be converted"), ("(u * 2).to('K')", "no units")]
)
def test_what_cannot_be_converted_is_refused(run, text, words):
    with pytest.raises(TreefoldError, match=words):
        run(of=text)


@pytest.mark.parametrize("name", ["model", "u", "pr", "salt"])
def test_one_unit_is_written_for_a_variance_and_for_a_square(run, name):
    written = run(of=name, op="var").units
    assert written == run(of=f"{name} ** 2").units
    assert cf_units.Unit(written) == cf_units.Unit(VARIABLES[name][0]) ** 2
    root = run(steps={"spread": {"of": name, "op": "var"}, "s": "sqrt(spread)"}).units
    assert units.same(root, VARIABLES[name][0])
