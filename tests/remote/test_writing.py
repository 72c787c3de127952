"""`output` and `--storage` on GCS and Azure, and what becomes of their credentials."""

import base64
import pickle
import traceback

import numpy as np
import pytest
import zarr

import treefold
from tests.support.archives import CLIMATE, commit, new_repository
from tests.support.clouds import AZURE_KEY, on
from tests.support.servers import ServiceProcess
from tests.support.sources import opened, refused, values_of
from treefold_engine.arrays.decoded import read_decoded
from treefold_workers.storage import cloud as cloud_module
from treefold_workers.storage import locate

EXPIRED = "sv=2021-08-06&sr=c&sp=rl&se=2020-01-01T00:00:00Z&sig=c2VjcmV0"
WRONG_KEY = base64.b64encode(b"another key that must stay secret").decode()


@on("azure", "writable_gcs")
def test_a_service_whose_files_are_all_in_the_cloud(tmp_path, cloud):
    values = np.arange(24.0).reshape(4, 6)
    zarr.create_array(tmp_path / "a.zarr", data=values, chunks=(2, 3))
    bucket = cloud.new_bucket()
    cloud.upload(tmp_path / "a.zarr", f"{bucket}/in/a.zarr")
    places = {"root": [f"{bucket}/in"], "writable_root": [f"{bucket}/out"], "storage": f"{bucket}/own"}
    with (
        ServiceProcess(tmp_path / "service", **places) as service,
        treefold.Client(service.ready().url, token=service.token) as client,
    ):
        uploaded = np.arange(300_000.0).reshape(3, -1)
        assert (np.asarray(client.reduce(uploaded, "sum", axis=0)) == uploaded.sum(0)).all()
        assert locate(f"{bucket}/own/results").list()
        for op, axis in (("sum", 0), ("max", 1)):
            job = service.submit(60, source="a.zarr", op=op, axis=axis, output="r.zarr", overwrite=True)
            assert job["status"] == "succeeded", job
            assert (values_of(bucket, "out/r.zarr") == getattr(values, op)(axis)).all()
        assert [entry.name for entry in locate(f"{bucket}/out").list()] == ["r.zarr"]
        assert (
            service.http.post(
                "/v1/jobs", json={"source": "a.zarr", "op": "sum", "output": "r.zarr"}
            ).status_code
            == 409
        )
    kept = filter(lambda path: path.is_file(), (tmp_path / "service").rglob("*"))
    assert not any(AZURE_KEY.encode() in file.read_bytes() for file in kept)


@on("azure", "writable_gcs")
def test_a_large_object_is_written_in_parts_copied_and_deleted(cloud, monkeypatch):
    monkeypatch.setattr(cloud_module, "_PART_BYTES", 5 * 2**20)
    folder = locate(f"{cloud.new_bucket()}/a b")
    pieces = [np.random.default_rng(seed).bytes(3 * 2**20) for seed in range(2)]
    assert (folder / "large").write_stream(pieces) == 6 * 2**20
    (folder / "large").copy_to(folder / "in/é")
    assert (folder / "in/é").read() == b"".join(pieces)
    folder.delete_tree()
    folder.delete_tree()
    assert not folder.exists()


@on("azure")
@pytest.mark.parametrize(
    ("name", "secret"),
    [
        ("AZURE_STORAGE_ACCOUNT_KEY", WRONG_KEY),
        ("AZURE_STORAGE_ACCOUNT_KEY", "not base64 secret"),
        ("AZURE_STORAGE_SAS_KEY", EXPIRED),
    ],
)
def test_credentials_that_are_wrong_or_expired_are_not_quoted(cloud, monkeypatch, name, secret):
    file = locate(f"{cloud.new_bucket()}/a")
    monkeypatch.delenv("AZURE_STORAGE_ACCOUNT_KEY")
    monkeypatch.setenv(name, secret)
    for call in (file.read, file.stamp, file.list, lambda: file.write(b"1")):
        with pytest.raises(treefold.TreefoldError, match=r"AZURE_\*") as caught:
            call()
        assert secret[-8:] not in caught.value.detail
        assert caught.value.__context__ is None


@on("gcs")
def test_without_credentials_gcs_is_read_but_not_written(tmp_path, cloud, monkeypatch):
    np.save(tmp_path / "a.npy", np.arange(3))
    commit(CLIMATE, new_repository(tmp_path / "repo"))
    root = cloud.upload(tmp_path, cloud.new_bucket())
    monkeypatch.delenv("GOOGLE_SERVICE_ACCOUNT_KEY")
    assert opened(root, "repo").shape == CLIMATE.tas.shape
    assert values_of(root, "*.npy").tolist() == [0, 1, 2]
    for write in (lambda: locate(f"{root}/b").write(b"1"), locate(f"{root}/a.npy").delete_tree):
        with refused("storage_failed", "no credentials"):
            write()


@on("azure")
def test_icechunk_does_not_quote_credentials_that_expire_during_a_job(tmp_path, cloud, monkeypatch, capfd):
    commit(CLIMATE, new_repository(tmp_path))
    root = cloud.new_bucket()
    sent = pickle.dumps(opened(root, cloud.upload(tmp_path, f"{root}/repo")).source)
    assert AZURE_KEY.encode() not in sent
    monkeypatch.delenv("AZURE_STORAGE_ACCOUNT_KEY")
    monkeypatch.setenv("AZURE_STORAGE_SAS_KEY", EXPIRED)
    with pytest.raises(treefold.TreefoldError, match="denied") as caught:
        read_decoded(pickle.loads(sent))
    assert EXPIRED[-8:] not in "".join([*traceback.format_exception(caught.value), *capfd.readouterr()])
