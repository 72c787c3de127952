"""Servers that do not say 404 of what they lack, or that mislabel what they send."""

import numpy as np
import pytest
import xarray as xr
import zarr

from tests.support.archives import CLIMATE, references_to, write_netcdf, write_references
from tests.support.direct import run
from tests.support.sources import opened, refused, values_of
from treefold_engine.arrays.decoded import read_decoded
from treefold_workers.storage import Access

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

APP = '<!doctype html><html><a href="/">Home</a><div id="root"></div><script src="/app.js"></script></html>'
LACKING = {
    "403": lambda request: not request.file.is_file() and request.reply(403),
    "app": lambda request: not request.file.is_file() and request.page(APP),
    "app for folders": lambda request: request.file.is_dir() and request.page(APP),
    "links for folders": lambda request: request.file.is_dir() and request.page('<a href="about/">Us</a>'),
    "home page": lambda request: (
        not request.file.is_file() and (request.page(APP) if request.route == "/" else request.redirect("/"))
    ),
}


def write(path, version=2, consolidated=True):
    """Packed, and with a dimension that has no coordinate."""
    dataset = xr.Dataset({"v": (("t", "x"), [[0.5, 1.0], [1.5, 2.0]])}, {"t": [7, 9]})
    packing = {"v": {"dtype": "i2", "scale_factor": 0.5, "_FillValue": -1, "chunks": (1, 2)}}
    dataset.to_zarr(path, zarr_format=version, consolidated=consolidated, encoding=packing)


def decoded(root, uri, **options):
    return read_decoded(opened(root, uri, **options).source)[0].tolist()


@pytest.mark.parametrize("habit", LACKING)
@pytest.mark.parametrize("version", [2, 3])
def test_a_store_opens_whatever_is_said_of_files_that_it_lacks(tmp_path, serve, habit, version):
    write(tmp_path / "a.zarr", version)
    write(tmp_path / "unlisted.zarr", version, consolidated=False)
    zarr.create_array(tmp_path / "bare", data=np.arange(1, 4), zarr_format=version)
    (tmp_path / "bare/.zattrs").unlink(missing_ok=True)  # As zarr-python 2 leaves it.
    url = serve(LACKING[habit]).url
    for uri, options in [("a.zarr", {}), ("a.zarr/v", {}), ("unlisted.zarr", {"variable": "v"})]:
        assert decoded(url, uri, **options) == [[0.5, 1.0], [1.5, 2.0]]
    assert decoded(url, "bare") == [1, 2, 3]
    with refused("unreadable_source"):
        opened(url, "nothing.zarr")


def test_parquet_references_on_a_server_that_denies_what_it_lacks(tmp_path, serve):
    url = serve(LACKING["403"]).url
    write_netcdf(CLIMATE.fillna(0), tmp_path / "a.nc")
    write_references(references_to(tmp_path / "a.nc", f"{url}/a.nc"), tmp_path / "a.parq")
    assert (values_of(url, "a.parq") == CLIMATE.fillna(0).tas.values).all()


@pytest.mark.parametrize(
    ("file", "uri", "consolidated", "hides_absence"),
    [
        ("v/1.0", "a.zarr", True, True),
        ("v/.zattrs", "a.zarr", True, True),
        ("v/.zattrs", "a.zarr/v", True, True),
        ("v/.zattrs", "a.zarr", False, True),
        ("v/.zattrs", "a.zarr/v", False, True),
        ("v/.zattrs", "a.zarr/v", False, False),
        ("t/.zarray", "a.zarr", True, True),
        ("t/.zarray", "a.zarr", False, False),
    ],
)
def test_a_file_that_is_kept_from_us_is_not_absent(tmp_path, serve, file, uri, consolidated, hides_absence):
    write(tmp_path / "a.zarr", consolidated=consolidated)

    def deny(request):
        is_denied = request.route.endswith(file) or (hides_absence and not request.file.is_file())
        return is_denied and request.reply(403)

    with refused("unreadable_source", file, "denied access (403"):
        job = {"source": {"uri": uri, "variable": "v"}, "op": "sum", "sel": {"t": 9}}
        run(job, tmp_path, access=Access((serve(deny).url,)))


@pytest.mark.parametrize("status", [403, 404])
def test_access_that_ends_at_any_request_never_changes_a_value(tmp_path, serve, status):
    packed = zarr.create_array(tmp_path / "a", data=np.arange(1, 3), zarr_format=2, fill_value=None)
    packed.attrs["scale_factor"] = 0.5

    def deny(request):
        return (len(server.seen) > allowed or not request.file.is_file()) and request.reply(status)

    server, allowed = serve(deny), 1000
    assert decoded(server.url, "a") == [0.5, 1.0]
    for allowed in range(len(server.seen)):  # noqa: B007
        server.seen.clear()
        with refused("unreadable_source"):
            decoded(server.url, "a")


def test_a_glob_is_refused_where_a_script_fills_in_the_list(tmp_path, serve):
    (tmp_path / "in").mkdir()
    np.save(tmp_path / "in/a.npy", np.arange(3))
    for habit in ("app", "app for folders"):
        with refused("unreadable_source", "script", "one by one"):
            opened(serve(LACKING[habit]).url, "in/*.npy")


@pytest.mark.parametrize(
    "headers",
    [{"Content-Encoding": name} for name in ("", "aws-chunked", "UTF-8", "identity, aws-chunked")]
    + [{"Content-Type": "text/html"}],
    ids=str,
)
def test_headers_that_change_no_byte(tmp_path, serve, monkeypatch, headers):
    (tmp_path / "in").mkdir()
    np.save(tmp_path / "in/a.npy", np.arange(3))
    zarr.create_array(tmp_path / "in/a.zarr", data=np.arange(3))
    url = serve(lambda request: request.extra.update(headers) if request.file.is_file() else None).url
    monkeypatch.setenv("AWS_ENDPOINT_URL", url)
    for root in (f"{url}/in", "s3://in"):
        assert decoded(root, "a.npy") == decoded(root, "a.zarr") == [0, 1, 2]
