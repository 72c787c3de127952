"""Every format from every kind of server."""

import pickle

import numpy as np
import pytest
import xarray as xr

from tests.support.archives import ARCHIVES, CLIMATE, write_netcdf, write_virtual, write_zarr
from tests.support.clouds import AZURE_KEY, on
from tests.support.direct import run
from tests.support.scenes import bands, write_scene
from tests.support.sources import assert_reads, opened, refused, values_of
from tests.support.writers import VALUES, WRITERS
from treefold_engine.arrays.decoded import read_decoded
from treefold_workers.sources import browse, describe
from treefold_workers.storage import Access

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ANALYSIS = {
    "steps": {
        "normal": {"of": "tas", "op": "mean", "groupby": "time.month"},
        "series": {"of": "(tas - normal.sel(month=time.month)) ** 2", "op": "mean", "axis": [1, 2]},
    }
}


@pytest.fixture(scope="module")
def plain_formats(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    for name, write in WRITERS.items():
        write(folder / name)
    return folder


@on("azure", "gcs", "web")
def test_the_plain_formats(plain_formats, cloud):
    root = cloud.upload(plain_formats, cloud.new_bucket())
    for name in WRITERS:
        source = opened(root, name).source
        assert_reads(source, VALUES, count=2)
        assert AZURE_KEY.encode() not in pickle.dumps(source)
    assert {entry["name"] for entry in browse(root, Access((root,)))["entries"]} == set(WRITERS)
    with refused("unreadable_source", "does not exist"):
        opened(root, "nothing.nc")


@on("s3", "azure", "gcs", "web")
@pytest.mark.parametrize("name", ARCHIVES)
def test_a_glob_of_archives_gives_the_bits_of_a_local_store(tmp_path, cloud, name):
    root = cloud.new_bucket()
    (tmp_path / "up").mkdir()
    for number, part in ((2, slice(4)), (10, slice(4, 6))):
        ARCHIVES[name](CLIMATE.isel(time=part), tmp_path / f"up/{number}.data", root)
    cloud.upload(tmp_path / "up", root)
    write_zarr(CLIMATE, tmp_path / "local.zarr")
    job = {"op": "mean", "groupby": "time.month", "skipna": True}
    access = Access((root, str(tmp_path)))
    if name == "icechunk" and root.startswith("http"):
        with refused("unreadable_source", "on a disk or in a bucket"):
            opened(root, "2.data")
        return
    found = run(job | {"source": "*.data"}, tmp_path, access=access)
    assert found.only.tobytes() == run(job | {"source": "local.zarr"}, tmp_path).only.tobytes()
    assert not found.warnings
    found = run(ANALYSIS | {"source": "*.data"}, tmp_path, access=access)
    assert found.only.tobytes() == run(ANALYSIS | {"source": "local.zarr"}, tmp_path).only.tobytes()
    assert describe("2.data", access)["variables"]["tas"]["shape"] == [4, 30, 40]


@on("s3", "azure", "gcs", "web")
def test_virtual_chunks_are_read_from_our_endpoint_and_not_the_repositorys(tmp_path, cloud, closed_port):
    import icechunk

    np.arange(3.0).tofile(tmp_path / "raw")
    root = cloud.new_bucket()
    if root.startswith("http") and icechunk.__version__.startswith("1."):
        pytest.skip("icechunk 1 drops the port from a virtual chunk's URL")
    cloud.upload(tmp_path / "raw", f"{root}/in/raw")
    elsewhere = f"http://127.0.0.1:{closed_port}"
    store = {
        "s3": icechunk.s3_store(region="us-east-1", endpoint_url=elsewhere, allow_http=True),
        "gs": icechunk.gcs_store({"proxy_url": elsewhere}),
        "az": icechunk.ObjectStoreConfig.Azure({"account": "other", "endpoint": elsewhere}),
        "http": icechunk.http_store({"proxy_url": elsewhere}),
    }[root.partition(":")[0]]
    write_virtual(tmp_path / "repo", f"{root}/in/raw", (f"{root}/", store))
    access = Access((str(tmp_path), f"{root}/in"))
    assert run({"source": "repo", "op": "sum"}, tmp_path, access=access).only == 3
    with refused("forbidden", f"{root}/in/raw", "outside the roots"):
        opened(tmp_path, "repo")


@on("azure", "gcs", "web")
def test_an_absent_chunk_is_named_and_a_replaced_file_is_noticed(tmp_path, cloud):
    import zarr

    zarr.create_array(tmp_path / "a", data=np.array([0, 0, 1, 1]), chunks=(2,))
    np.save(tmp_path / "b.npy", np.zeros(4))
    root = cloud.upload(tmp_path, cloud.new_bucket())
    block = next(opened(root, "a").source.blocks([(range(4),)]))
    assert (block.values.tolist(), block.absent) == ([0, 0, 1, 1], (f"{root}/a/c/0",))
    source = opened(root, "b.npy").source
    np.save(tmp_path / "b.npy", np.ones(5))
    cloud.upload(tmp_path, root)
    with refused("unreadable_source", "changed"):
        read_decoded(source)
    assert values_of(root, "b.npy").tolist() == [1] * 5


@on("s3", "azure", "gcs", "web")
def test_a_stack_of_scenes(tmp_path, cloud):
    scenes = np.stack([bands(seed=day) for day in range(5)])
    for day, scene in enumerate(scenes, 1):
        write_scene(tmp_path / f"2020010{day}.tif", scene, driver="COG", blocksize=32)
    root = cloud.upload(tmp_path, cloud.new_bucket())
    stack = opened(root, "*.tif", variable="band_2", concat="time", labels="%Y%m%d")
    assert_reads(stack.source, scenes[:, 1], count=6)
    dims = ("time", "y", "x")
    xr.Dataset({"band_1": (dims, scenes[:, 0]), "band_2": (dims, scenes[:, 1])}).to_zarr(tmp_path / "a.zarr")
    job = {"of": "(band_2 - band_1) / (band_2 + band_1)", "op": "mean", "axis": "time"}
    source = {"uri": "*.tif", "concat": "time", "labels": "%Y%m%d"}
    found = run(job | {"source": source}, tmp_path, access=Access((root,)))
    assert found.only.tobytes() == run(job | {"source": "a.zarr"}, tmp_path).only.tobytes()


@on("s3", "web")
def test_a_glob_of_netcdf_files_gives_the_bits_of_a_local_store(tmp_path, cloud):
    (tmp_path / "up").mkdir()
    for day in range(0, 6, 2):
        write_netcdf(CLIMATE.isel(time=slice(day, day + 2)), tmp_path / f"up/{day}.nc")
    write_zarr(CLIMATE, tmp_path / "local.zarr")
    access = Access((cloud.upload(tmp_path / "up", cloud.new_bucket()),))
    expected = run(ANALYSIS | {"source": "local.zarr"}, tmp_path).only
    for _ in range(2):  # The second time, the files are remembered.
        assert (
            run(ANALYSIS | {"source": "*.nc"}, tmp_path, access=access).only.tobytes() == expected.tobytes()
        )
