"""Whatever byte of a file is damaged, reading it gives values or a TreefoldError, and nothing else."""

import numpy as np
import pytest

from tests.support.sources import opened
from tests.support.writers import WRITERS
from treefold_engine.arrays.decoded import read_decoded
from treefold_engine.errors import TreefoldError
from treefold_workers.sources import describe
from treefold_workers.storage import Access

ROUNDS = 60


# HDF5 parses its files in C, where damage can end the process; the service opens them in workers.
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [name for name in WRITERS if name not in ("netcdf 4", "hdf5 with lzf")])
def test_damaged_bytes(tmp_path, name):
    WRITERS[name](tmp_path / "f")
    files = sorted(path for path in tmp_path.rglob("*") if path.is_file())
    rng = np.random.default_rng(0)
    refusals = 0
    for _ in range(ROUNDS):
        path = files[rng.integers(len(files))]
        sound = path.read_bytes()
        damaged = bytearray(sound)
        damaged[rng.integers(len(sound))] = rng.choice([0, 255, ord("9"), rng.integers(256)])
        path.write_bytes(damaged)
        try:
            describe("f", Access((str(tmp_path),)))
            variable = opened(tmp_path, "f")
            read_decoded(variable.source, tuple(range(min(length, 9)) for length in variable.shape))
        except TreefoldError:
            refusals += 1
        path.write_bytes(sound)
    assert refusals
