import pytest

from tests.support import weather


@pytest.fixture(scope="package")
def stores(tmp_path_factory):
    root = tmp_path_factory.mktemp("weather")
    weather.store(weather.daily(), root / "daily.zarr")
    weather.store(weather.daily("360_day"), root / "model.zarr")
    weather.store(weather.forecast(), root / "forecast.zarr")
    return root
