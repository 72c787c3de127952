"""A file format is one module and its registration. Everything else then applies to it."""

import json
import sys

import numpy as np
import pytest

from tests.support.direct import run
from tests.support.sources import refused
from treefold_workers import formats
from treefold_workers.formats.container import Container, StoredArray
from treefold_workers.formats.layouts.contiguous import Contiguous, packed_strides
from treefold_workers.sources import describe
from treefold_workers.storage import Access

MAGIC, HEADER_BYTES, DTYPE = b"TOY1", 512, np.dtype(">i2")


class Toy(Container):
    """A header of JSON that places each array, then the arrays as big-endian int16."""

    title = format = "Toy"

    def __init__(self, candidate):
        super().__init__(candidate)
        self._stamp = candidate.stamp
        self._header = json.loads(candidate.head[len(MAGIC) : HEADER_BYTES])

    @classmethod
    def recognise(cls, candidate):
        return cls(candidate) if candidate.head.startswith(MAGIC) else None

    def _list_names(self):
        return list(self._header)

    def _read_array(self, name):
        if name not in self._header:
            return None
        offset, sizes, attrs = self._header[name]
        shape = tuple(sizes.values())
        layout = Contiguous(self.location, self._stamp, offset, shape, DTYPE, packed_strides(shape, 2))
        return StoredArray(self.title_of(name), shape, DTYPE, lambda: layout, tuple(sizes), attrs)


@pytest.fixture
def registered(monkeypatch):
    """As if this module were formats/toy.py, and listed."""
    monkeypatch.setitem(sys.modules, f"{formats.__name__}.toy", sys.modules[__name__])
    monkeypatch.setattr(formats, "FORMATS", (*formats.FORMATS, "toy:Toy"))


def write_toy(path, days, rain):
    header = {
        "time": [HEADER_BYTES, {"time": len(days)}, {"units": "days since 2001-01-01"}],
        "rain": [
            HEADER_BYTES + 2 * len(days),
            {"time": len(days), "site": rain.shape[1]},
            {"scale_factor": 0.5, "_FillValue": -1},
        ],
    }
    head = (MAGIC + json.dumps(header).encode()).ljust(HEADER_BYTES)
    path.write_bytes(head + days.astype(DTYPE).tobytes() + rain.astype(DTYPE).tobytes())


@pytest.fixture
def rain(tmp_path):
    """January and February, in two files that meet in the middle of a month."""
    stored, days = np.random.default_rng(0).integers(-1, 9, (59, 3)), np.arange(59)
    write_toy(tmp_path / "1.toy", days[:20], stored[:20])
    write_toy(tmp_path / "2.toy", days[20:], stored[20:])
    return np.where(stored == -1, np.nan, stored / 2)


def test_it_is_joined_decoded_selected_grouped_and_reduced(tmp_path, registered, rain):
    job = {"source": "*.toy", "op": "sum", "sel": {"time": {"start": "2001-01-11"}}, "groupby": "time.month"}
    expected = [np.nansum(rain[10:31], axis=0), np.nansum(rain[31:], axis=0)]
    np.testing.assert_array_equal(run(job, tmp_path).only, expected)


def test_it_is_described(tmp_path, registered, rain):
    described = describe("1.toy", Access((str(tmp_path),)))
    assert (described["format"], described["variables"]["rain"]["shape"]) == ("Toy", [20, 3])


def test_damage_is_refused_in_its_name(tmp_path, registered):
    (tmp_path / "bad.toy").write_bytes(MAGIC + b"{")
    with refused("unreadable_source", "not valid Toy"):
        run({"source": "bad.toy", "op": "sum"}, tmp_path)


def test_it_is_unknown_until_registered(tmp_path, rain):
    with refused("unreadable_source", "unknown format"):
        run({"source": "1.toy", "op": "sum"}, tmp_path)
