"""Profiles in ~/.aws, gcloud's logins, buckets whose readers pay, and buckets in other regions."""

import json
import pickle
import re
import sys

import icechunk
import numpy as np
import pytest
import zarr

from tests.support.archives import new_repository, write_virtual
from tests.support.sources import refused
from treefold_engine.arrays.decoded import read_decoded
from treefold_engine.job.sources import StoredSource
from treefold_workers.sources import open_source
from treefold_workers.storage import Access, s3

NAMES = ("a.zarr", "repo", "virtual")
ROLE = """<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>role</AccessKeyId>
<SecretAccessKey>sesame</SecretAccessKey><SessionToken>sesame</SessionToken>
<Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>"""


@pytest.fixture(autouse=True)
def home(tmp_path, serve, monkeypatch):
    """The bucket `data` holds [1, 2] in three ways. The last refers to the bucket `other`."""
    zarr.create_array(tmp_path / "data/a.zarr", data=np.array([1.0, 2.0]))
    session = new_repository(tmp_path / "data/repo").writable_session("main")
    zarr.create_array(session.store, name="v", data=np.array([1.0, 2.0]))
    session.commit("Write the array")
    for folder in ("other", ".aws", ".config/gcloud"):
        (tmp_path / folder).mkdir(parents=True)
    np.arange(3.0).tofile(tmp_path / "other/raw")
    write_virtual(tmp_path / "data/virtual", "s3://other/raw", ("s3://other/", icechunk.s3_store()))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.delenv(name)
    return tmp_path


@pytest.fixture
def serve_s3(serve, monkeypatch):
    def start(habits, **variables):
        server = serve(habits)
        for name, value in {"ENDPOINT_URL": server.url, **variables}.items():
            monkeypatch.setenv(f"AWS_{name}", value)
        return server

    return start


def source_at(uri):
    return open_source(StoredSource(uri=uri), Access((), anywhere=True), "source").source


def assert_read(root, names=NAMES):
    for name in names:
        pickled = pickle.dumps(source_at(f"{root}/{name}"))
        s3._regions.clear()  # As on another worker.
        assert read_decoded(pickle.loads(pickled))[0].tolist() == [1, 2]
        assert b"sesame" not in pickled


def signed_with(request):
    """The key and the region."""
    found = re.search(r"Credential=(\w+)/\d+/([\w-]+)/", request.headers.get("Authorization", ""))
    return found.groups() if found else (None, None)


def test_each_worker_follows_each_bucket_to_its_region(serve_s3):
    def redirect(request):
        region = {"data": "eu-north-1", "other": "us-west-2"}[request.route.split("/")[1]]
        return signed_with(request)[1] != region and request.reply(
            301, headers={"x-amz-bucket-region": region}
        )

    serve_s3(redirect, ACCESS_KEY_ID="key", SECRET_ACCESS_KEY="sesame")
    assert_read("s3://data")


@pytest.mark.parametrize("profile", ["", "work", "program", "role"])
def test_the_keys_and_the_region_of_a_profile(home, serve_s3, profile):
    keys = "[{0}]\naws_access_key_id = {0}\naws_secret_access_key = sesame\n"
    (home / ".aws/credentials").write_text(keys.format("default") + keys.format("work"))
    (home / "keys").write_text('{"Version": 1, "AccessKeyId": "program", "SecretAccessKey": "sesame"}')
    sections = {
        "default": "",
        "profile work": "",
        "profile program": f"credential_process = cat {home}/keys",
        "profile role": "role_arn = arn:aws:iam::123456789012:role/reader\nsource_profile = work",
    }
    config = "".join(f"[{name}]\nregion = eu-west-3\n{lines}\n" for name, lines in sections.items())
    (home / ".aws/config").write_text(config)

    def check(request):
        if b"Action=AssumeRole" in request.body:
            return request.reply(200, ROLE.encode())
        return signed_with(request) != (profile or "default", "eu-west-3") and request.reply(403)

    serve_s3(check, **{"PROFILE": profile} if profile else {})
    assert_read("s3://data")


def test_a_profile_names_its_store_and_variables_come_first(home, serve, serve_s3, monkeypatch):
    own = serve()
    (home / ".aws/config").write_text(f"[default]\nendpoint_url = {own.url}\n")
    assert_read("s3://data")
    assert not own.sent("Authorization")
    (home / ".aws/credentials").write_text("[default]\naws_access_key_id=a\naws_secret_access_key=b\n")
    serve_s3(
        lambda request: signed_with(request)[0] != "key" and request.reply(403),
        ACCESS_KEY_ID="key",
        SECRET_ACCESS_KEY="sesame",
    )
    assert_read("s3://data", ["a.zarr"])


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ("[default]\naws_access_key_id=old\naws_secret_access_key=sesame", "AWS profile 'default'"),
        (
            f"[default]\ncredential_process={sys.executable} -S -c 'raise OSError(\"sesame\")'",
            "gives no keys",
        ),
        ("[default]\nrole_arn=a\nmfa_serial=b", "asks for a code"),
        ("sesame", "cannot be parsed"),
    ],
    ids=["expired", "failing", "prompting", "malformed"],
)
@pytest.mark.parametrize("strangers_get", [None, 403, 404])
def test_a_broken_profile_closes_only_private_buckets(home, serve_s3, caplog, config, words, strangers_get):
    (home / ".aws/config").write_text(config)
    serve_s3(
        lambda request: (
            (status := 403 if signed_with(request)[0] else strangers_get) and request.reply(status)
        )
    )
    if strangers_get is None:
        assert_read("s3://data")
    else:
        with refused("unreadable_source", words):
            s3.S3Key("data", "a.zarr/c/0").fetch()
    assert "sesame" not in caplog.text


def test_s3_is_told_that_the_reader_pays(serve_s3, monkeypatch):
    serve_s3(
        lambda request: request.headers["x-amz-request-payer"] != "requester" and request.reply(403),
        ACCESS_KEY_ID="key",
        SECRET_ACCESS_KEY="sesame",
    )
    with refused("unreadable_source", "AWS_REQUEST_PAYER"):
        source_at("s3://data/a.zarr")
    monkeypatch.setenv("AWS_REQUEST_PAYER", "requester")
    assert_read("s3://data")


def test_gcs_is_told_which_project_pays(serve, monkeypatch):
    missing = b"<Error><Code>UserProjectMissing</Code></Error>"
    server = serve(
        lambda request: request.headers["x-goog-user-project"] != "mine" and request.reply(400, missing)
    )
    monkeypatch.setenv("GOOGLE_BASE_URL", server.url)
    monkeypatch.setenv("GOOGLE_BEARER_TOKEN", "sesame")
    with refused("unreadable_source", "GOOGLE_BILLING_PROJECT"):
        source_at("gs://data/a.zarr")
    monkeypatch.setenv("GOOGLE_BILLING_PROJECT", "mine")
    assert_read("gs://data", ["a.zarr"])


@pytest.mark.parametrize(
    ("kind", "is_named"),
    [("authorized_user", False), ("impersonated_service_account", False), ("external_account", True)],
)
def test_a_public_gcs_bucket_beside_a_login(home, serve, monkeypatch, kind, is_named):
    login = home / ".config/gcloud/application_default_credentials.json"
    login.write_text(json.dumps({"type": kind}))
    server = serve(lambda request: request.route.startswith("/private") and request.reply(403))
    monkeypatch.setenv("GOOGLE_BASE_URL", server.url)
    if is_named:
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(login))
    assert_read("gs://data", ["a.zarr", "repo"])
    assert not server.sent("Authorization")
    with refused("unreadable_source", "a kind of login that cannot be used" if is_named else "GOOGLE_*"):
        source_at("gs://private/a.zarr")
