"""A source's `missing`, `scale`, `offset` and `units`."""

import numpy as np
import pytest
import rasterio

from tests.support.direct import run
from tests.support.sources import netcdf, opened, refused, values_of
from treefold_workers.saving.fingerprints import fingerprint_of
from treefold_workers.saving.identity import Identities

pytestmark = pytest.mark.filterwarnings("ignore")
PACKED = {"scale_factor": 0.5, "add_offset": 10.0, "_FillValue": np.int16(-1), "units": "m"}


def total(root, source, **fields):
    return run({"source": source, "op": "sum", **fields}, root).only


@pytest.mark.parametrize(
    ("fields", "meant"),
    [
        ({"missing": [2]}, 9.5 + 12),
        ({"scale": 2}, 14 + 18),
        ({"offset": 0}, 1 + 2),
        ({"units": "mm"}, 23000),
        ({"units": {"v": "cm"}, "scale": {"v": 1}}, 2600),
        ({"decode": False, "missing": [2], "scale": 2}, 6),
    ],
)
def test_each_field_replaces_its_own_attribute_and_changes_the_identity(tmp_path, fields, meant):
    source = netcdf(tmp_path / "a", v=("x", np.int16([-1, 2, 4]), PACKED))
    assert total(tmp_path, source | fields) == meant
    sources = [opened(tmp_path, "a", **each).source for each in ({}, fields)]
    assert len({fingerprint_of(Identities().of(each, (range(3),))).digest for each in sources}) == 2


@pytest.mark.parametrize(("kind", "meant"), [("on_scale", 275.15), ("difference", 2)])
def test_each_file_is_converted_from_its_own_units(tmp_path, kind, meant):
    for name, value, units in ("a", meant, "K"), ("b", 2.0, "degC"):
        netcdf(
            tmp_path / name,
            v=("x", [float(value)], {"units": units, "units_metadata": f"temperature: {kind}"}),
        )
    assert values_of(tmp_path, "*", units="kelvin").tolist() == [meant, meant]
    assert opened(tmp_path, "*", units="kelvin").attrs["units"] == "kelvin"


def test_a_valid_range_keeps_the_units_of_the_file(tmp_path):
    source = netcdf(tmp_path / "a", v=("x", np.int16([2, 400]), PACKED | {"valid_range": [10.5, 20]}))
    assert total(tmp_path, source | {"offset": 100}) == 101


def test_what_cannot_apply_is_refused(tmp_path):
    netcdf(tmp_path / "a", v=("x", np.int16([2]), PACKED), bare=("x", [1.0]))
    with refused("invalid_request", "'m'", "'K'"):
        values_of(tmp_path, "a", variable="v", units="K")
    with refused("invalid_request", "no units", "'K'"):
        values_of(tmp_path, "a", variable="bare", units="K")
    with refused("invalid_request", "0.5", "int16"):
        values_of(tmp_path, "a", variable="v", missing=[0.5])
    np.save(tmp_path / "flags.npy", [True])
    with refused("invalid_request", "`scale`", "bool"):
        values_of(tmp_path, "flags.npy", scale=2)


def test_a_sibling_takes_only_what_names_it(tmp_path):
    netcdf(tmp_path / "a", x=("x", [3.0]), v=("x", [1.0]), w=("x", [5.0]))
    variable = opened(tmp_path, "a", variable="v", scale=2, offset={"w": 1})
    assert [variable.sibling(name).labels().values[0] for name in "xw"] == [3, 6]


def test_a_geotiff_keeps_its_mask(tmp_path):
    with rasterio.open(tmp_path / "a.tif", "w", "GTiff", 3, 1, 1, dtype="uint8") as file:
        file.write(np.uint8([[[1, 2, 4]]]))
        file.write_mask(np.array([[False, True, True]]))
    assert total(tmp_path, {"uri": "a.tif", "missing": [2], "scale": 0.5}) == 2


@pytest.mark.parametrize("uri", ["a", "[ab]"])
def test_in_a_dataset_one_value_is_for_data_variables_that_are_stored_alike(tmp_path, uri):
    for name, time in ("a", 0.0), ("b", 1.0):
        netcdf(
            tmp_path / name,
            t=("t", [time]),
            x=("x", np.int16([2, 4]), {"bounds": "edges"}),
            edges=("x two", np.int16([[1, 2], [2, 5]])),
            u=("t x", np.int16([[2, 6]]), {"units": "m"}),
            v=("t x", np.int16([[2, 8]]), {"units": "m"}),
            w=("t x", [[2.0, 3]]),
        )
    files = 1 if uri == "a" else 2
    source = {"uri": uri, "missing": [2], "scale": 0.5, "units": "cm"}
    assert total(tmp_path, source, of="(u + v) * x") == 700 * 4 * files
    assert total(tmp_path, source, of="edges") == 10
    for job in {"source": source, "of": "v * w"}, {"source": source | {"variables": "*"}}:
        with refused("invalid_request", "'w'", "map"):
            run(job | {"op": "sum"}, tmp_path)
    assert total(tmp_path, {"uri": uri, "scale": {"v": 0.5}}, of="v * w") == 14 * files
    with refused("invalid_request", "no variable 'vv'"):
        total(tmp_path, {"uri": uri, "scale": {"vv": 0.5}}, of="v")


def test_settling_a_suspect_changes_the_identity(tmp_path):
    netcdf(tmp_path / "a", v=("x", np.int16([4]), {"ScaleFactor": 2, "add_offset": 1.0}))
    sources = [opened(tmp_path, "a", **each).source for each in ({}, {"scale": 1})]
    assert len({fingerprint_of(Identities().of(each, (range(1),))).digest for each in sources}) == 2
