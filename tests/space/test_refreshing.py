"""Refreshing a job that regrids, interpolates or groups by shapes."""

import pytest
from shapely import box

from tests.support.grids import globe
from tests.support.places import AT_SITES, BY_SHAPES, SHAPES, SITES, write_places
from tests.support.saving import SavingJob


@pytest.mark.parametrize(
    "job",
    [
        {"of": "v.regrid(60)"},
        {"of": AT_SITES, "op": "mean", "axis": "time"},
        {"of": "v", "op": "mean", "groupby": ["time.month", BY_SHAPES]},
    ],
)
def test_a_refresh_reads_what_is_new_and_notices_other_places(tmp_path, job):
    data, store = globe(30, days=400, dtype="f4").to_dataset(), tmp_path / "days.zarr"
    data.isel(time=slice(399)).to_zarr(store, consolidated=False, encoding={"v": {"chunks": (7, 6, 12)}})
    write_places(tmp_path)
    job = {"source": {"uri": "days.zarr", "append_only": True}, "inputs": SITES, **job}
    saving = SavingJob(job | {"refreshable": True}, tmp_path, tmp_path / "storage")
    whole = saving.run().bytes_read
    data.isel(time=slice(399, None)).to_zarr(store, append_dim="time", consolidated=False)
    for is_moved in (False, True):
        if is_moved:
            write_places(tmp_path, SHAPES | {"north": box(-40, 10, 71, 50)}, lat=48)
        saving = saving.refresh()
        ending = saving.run()
        assert ending.bits == SavingJob(job, tmp_path, tmp_path / "storage").run().bits
        assert is_moved or 0 < ending.bytes_read < whole / 4
