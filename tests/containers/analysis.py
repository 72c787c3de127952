"""The analysis that each deployment must get right."""

from pathlib import Path

import xarray as xr

import treefold


def check_anomalies(client: treefold.Client, data: Path) -> None:
    def anomalies(climate):
        months = climate.t2m.groupby("time.month")
        return (months - months.mean()).max(["lat", "lon"]).compute()

    with xr.open_dataset(data / "climate.nc") as climate:
        xr.testing.assert_allclose(anomalies(client.open("climate.nc")), anomalies(climate), rtol=1e-12)
