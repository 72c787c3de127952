import math
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def data(tmp_path: Path) -> Path:
    """A folder to serve, with `values.npy`: numbers whose sum NumPy gets wrong."""
    random = np.random.default_rng(7)
    large = random.normal(size=5000) * 1e18
    (tmp_path / "data").mkdir()
    np.save(tmp_path / "data/values.npy", np.concatenate([large, random.normal(size=5000), -large]))
    return tmp_path / "data"


@pytest.fixture
def exact_sum(data: Path) -> float:
    return math.fsum(np.load(data / "values.npy"))
