"""What the service's tests share: data with a known answer, and the handles of faults/sitecustomize.py."""

import io
import math
import uuid
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import zarr
from prometheus_client.parser import text_string_to_metric_families

from tests.support.paths import IMPORT_PATH
from tests.support.servers import eventually

SMALL = {"data": [[1, 2], [3, 4]], "dtype": "int32"}


def npy(array) -> bytes:
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def refusal(response, status: int, code: str) -> str:
    """Check that the response is that problem, and give its detail."""
    assert response.headers["content-type"] == "application/problem+json", response.text
    body = response.json()
    assert (response.status_code, body["status"], body["code"]) == (status, status, code), body
    assert "Traceback" not in body["detail"]
    return body["detail"]


def metrics(service) -> dict:
    families = text_string_to_metric_families(service.http.get("/metrics").text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def faulty(name: str, op: str = "sum") -> dict:
    return {"name": op, "as": name}


def values(job: dict) -> list:
    assert job["status"] == "succeeded", job["error"]
    return [output["values"] for output in job["outputs"].values()]


@dataclass(frozen=True)
class Gate:
    """Holds the tasks of a job whose first op is `op` until it is opened."""

    folder: Path
    name: str

    @property
    def op(self) -> dict:
        return faulty(self.name)

    def waiting(self) -> list[int]:
        """The process id behind each task that is held."""
        return [int(note.name.partition("-")[0]) for note in self.folder.glob(f"{self.name}.running/*")]

    def reached(self, tasks: int = 1) -> list[int]:
        eventually(lambda: len(self.waiting()) >= tasks)
        return self.waiting()

    def open(self) -> None:
        (self.folder / f"{self.name}.open").touch()


class Rig:
    """A root that holds `large.zarr`, which `leaf_bytes` of 64 KiB cuts into dozens of tasks."""

    def __init__(self, folder: Path) -> None:
        self.root, self.faults = folder / "root", folder / "faults"
        self.root.mkdir()
        self.faults.mkdir()
        random = np.random.default_rng(0)
        self.large = random.normal(size=2**19) * 10.0 ** random.integers(-8, 8, 2**19)
        self.large_sum = math.fsum(self.large)
        zarr.create_array(self.root / "large.zarr", data=self.large, chunks=(2**14,))
        self.env = {
            "PYTHONPATH": f"{Path(__file__).parent / 'faults'}:{IMPORT_PATH}",
            "FAULTS": str(self.faults),
        }
        self.settings = {"root": [self.root], "writable_root": [self.root], "leaf_bytes": 2**16, "threads": 2}

    def gate(self, kind: str = "gate") -> Gate:
        return Gate(self.faults, f"{kind}{uuid.uuid4().hex[:8]}")
