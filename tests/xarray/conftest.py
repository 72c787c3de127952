import pytest

from tests.support.chains import weather


@pytest.fixture
def jobs(client, monkeypatch):
    """The bodies of the jobs that the client submits."""
    sent, submit = [], client._submit
    monkeypatch.setattr(client, "_submit", lambda body, wait: sent.append(body) or submit(body, wait))
    return sent


@pytest.fixture(scope="session")
def real():
    return weather()


@pytest.fixture(scope="session")
def weather_store(root, real):
    encoding = {"tas": {"chunks": (20, 3, 4)}, "k": {"chunks": (7, 4, 6)}}
    real.to_zarr(root / "weather.zarr", consolidated=False, encoding=encoding)
    return str(root / "weather.zarr")


@pytest.fixture
def ds(client, weather_store):
    return client.open(weather_store)
