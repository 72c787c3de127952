"""One dataset in the formats that hold or point to a Zarr store, each written by its own tools."""

import json
import zipfile

import numpy as np
import xarray as xr
import zarr

CHUNKS = (2, 20, 32)
_VALUES = np.random.default_rng(0).normal(280, 10, (6, 30, 40)).astype("float32")
_VALUES[1, 2:9] = np.nan
CLIMATE = xr.Dataset(
    {"tas": (("time", "lat", "lon"), _VALUES, {"units": "K"})},
    {"time": xr.date_range("2020-01-30", periods=6), "lat": np.arange(30.0), "lon": np.arange(40.0)},
)


def write_zarr(dataset, store, **options):
    encoding = {"tas": {"chunks": CHUNKS, **options.pop("encoding", {})}}
    dataset.to_zarr(store, encoding=encoding, **({"consolidated": False} | options))


def write_zip(dataset, path, compression=zipfile.ZIP_STORED, **options):
    with zarr.storage.ZipStore(path, mode="w", compression=compression) as store:
        write_zarr(dataset, store, **options)


def write_netcdf(dataset, path):
    dataset.to_netcdf(path, engine="h5netcdf", encoding={"tas": {"chunksizes": CHUNKS, "zlib": True}})


def references_to(path, url=None):
    from kerchunk.hdf import SingleHdf5ToZarr

    with open(path, "rb") as file:
        return SingleHdf5ToZarr(file, url or str(path), inline_threshold=100).translate()


def write_references(references, path):
    from kerchunk.df import refs_to_dataframe

    if path.suffix == ".json":
        path.write_text(json.dumps(references))
    else:
        refs_to_dataframe(references, str(path), record_size=5)


def commit(dataset, repository, branch="main", **options):
    session = repository.writable_session(branch)
    write_zarr(dataset, session.store, mode="w", **options)
    return session.commit("Write the dataset")


def new_repository(path, *containers):
    import icechunk

    config = icechunk.RepositoryConfig.default()
    for prefix, store in containers:
        config.set_virtual_chunk_container(icechunk.VirtualChunkContainer(prefix, store))
    return icechunk.Repository.create(icechunk.local_filesystem_storage(str(path)), config)


def write_virtual(path, url, container, **options):
    """A repository whose array `v` is the second and third float64 at `url`, each a chunk."""
    repository = new_repository(path, container)
    session = repository.writable_session("main")
    zarr.group(session.store).create_array("v", shape=(2,), chunks=(1,), dtype="f8", compressors=None)
    for number in range(2):
        session.store.set_virtual_ref(f"v/c/{number}", url, offset=8 * number + 8, length=8, **options)
    session.commit("Refer to the file")


def _referring(suffix):
    def write(dataset, path, base):
        data = path.with_suffix(".nc")
        write_netcdf(dataset, data)
        write_references(references_to(data, f"{base}/{data.name}"), path.with_suffix(suffix))
        path.with_suffix(suffix).rename(path)

    return write


ARCHIVES = {
    "zip": lambda dataset, path, _: write_zip(dataset, path),
    "kerchunk json": _referring(".json"),
    "kerchunk parquet": _referring(".parq"),
    "icechunk": lambda dataset, path, _: commit(dataset, new_repository(path)),
}
"""Each takes a dataset, a path, and the path or URL at which its folder will be read."""
