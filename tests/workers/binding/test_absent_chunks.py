"""An absent Zarr chunk is never read silently, whatever the array is used for."""

import numpy as np
import pytest
import zarr

from tests.support.binding import bound, limit_tables
from tests.support.direct import run
from tests.support.results import output_for
from tests.support.sources import refused
from treefold_workers import results

SOURCE = {"uri": "a.zarr", "variable": "v"}
ARRAYS = {
    "v": np.ones(6),
    "lat": np.arange(10.0, 70, 10),
    "basin": np.array([1, 1, 2, 2, 3, 3]),
    "zone": np.array(list("aabbcc"), np.dtypes.StringDType()),
}


def write(root, lacking=None):
    group = zarr.open_group(root / "a.zarr")
    for name, values in ARRAYS.items():
        group.create_array(name, data=values, chunks=(2,), dimension_names=["lat"])
    if lacking:
        (root / "a.zarr" / lacking / "c" / "0").unlink()


USES = [
    ("basin", {"groupby": "basin"}),
    ("basin", {"groupby": {"by": "basin", "bins": [0, 2, 4]}}),
    ("zone", {"groupby": "zone"}),
    ("lat", {"weights": {"coslat": "lat"}}),
    ("lat", {"sel": {"lat": {"start": 30}}}),
]


@pytest.mark.parametrize(("lacking", "fields"), USES)
def test_it_is_counted_in_the_warnings_or_refused(tmp_path, lacking, fields):
    write(tmp_path, lacking)
    (warning,) = bound(tmp_path, SOURCE, **fields).warnings
    assert "labels or coordinates: 1 absent chunk was read as the fill value" in warning
    with refused("unreadable_source", f"{lacking}/c/0 is absent"):
        bound(tmp_path, SOURCE | {"strict": True}, **fields)


@pytest.mark.parametrize(("_", "fields"), USES)
def test_a_whole_store_gives_no_warning(tmp_path, _, fields):
    write(tmp_path)
    assert bound(tmp_path, SOURCE, **fields).warnings == ()


def test_labels_that_only_tasks_read(tmp_path, monkeypatch):
    write(tmp_path, "basin")
    limit_tables(monkeypatch, 2)
    outcome = run({"source": SOURCE, "op": "sum", "groupby": {"by": "basin", "bins": [0, 2, 4]}}, tmp_path)
    assert outcome.only.tolist() == [2, 2]
    (warning,) = outcome.warnings
    assert warning.startswith("1 absent chunk was")


def test_a_coordinate_that_is_only_copied_to_the_result(tmp_path):
    write(tmp_path, "lat")
    outputs, labels = (output_for(ARRAYS["v"], dims=["lat"]),), bound(tmp_path, SOURCE).labels
    absent = results.write_metadata(str(tmp_path / "result"), outputs, labels, False)
    assert absent == {str(tmp_path / "a.zarr/lat/c/0")}
