"""A value's bin, compiled, against NumPy's search."""

import numpy as np
import pytest

from tests.support.direct import run

EDGES = [
    np.linspace(-20, 20, 41),
    np.linspace(0, 1, 1001),
    [0.1, 0.2, 0.3],
    [-np.inf, 0, np.inf],
    [-np.inf, np.inf],
    [-1e308, -1e39, 1e-320, 1e-46, 1, 1e39, 1e308],
    [0, 5e-324],
    np.geomspace(1e-9, 1e9, 300),
    [1, 1 + 1e-12, 1 + 2e-12, 7],
]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("edges", EDGES, ids=range(len(EDGES)))
def test_values_on_and_beside_every_edge(edges, dtype, tmp_path):
    with np.errstate(over="ignore"):
        on = np.array([*edges, np.nan, np.inf, -np.inf, 0, *np.random.default_rng(0).normal(size=50)], dtype)
        values = np.concatenate([on, np.nextafter(on, np.inf), np.nextafter(on, -np.inf)])
    np.save(tmp_path / "x.npy", values)
    job = {"source": "x.npy", "op": {"name": "histogram", "bins": list(map(float, edges))}}
    wanted, _ = np.histogram(values[~np.isnan(values)].astype("float64"), np.array(edges, "float64"))
    np.testing.assert_array_equal(run(job, tmp_path).only, wanted)
