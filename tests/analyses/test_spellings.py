"""The spelling of a job never changes its answer."""

import netCDF4
import numpy as np
import pytest
import xarray as xr
from typer.testing import CliRunner

from tests.support import direct, spellings
from tests.support.binding import inline
from treefold.cli._app import app
from treefold_engine.errors import TreefoldError


@pytest.fixture(scope="module")
def folder(root):
    (folder := root / "spellings").mkdir()
    spellings.write_files(folder)
    return folder


def stored(location):
    """Its one output, without the name, which says how the job was written."""
    (output,) = xr.open_zarr(location, chunks=None, consolidated=False).data_vars.values()
    for coordinate in output.coords.values():
        coordinate.attrs.pop("long_name", None)  # A download gives each one a name, as CF asks.
    return output.load().rename("output")


@pytest.mark.parametrize("seed", range(40))
def test_every_spelling_gives_the_same_bits_dimensions_and_labels(folder, service, monkeypatch, seed):
    drawn = spellings.draw(np.random.default_rng(seed))
    results = {
        form: stored(direct.run(job, folder).location) for form, job in spellings.spellings(drawn).items()
    }
    if seed % 2:
        monkeypatch.chdir(folder)
        words = [
            word.replace("=area.", f"={folder}/area.").replace("=by_", f"={folder}/by_")
            for word in spellings.flags(drawn)
        ]
        connection = ["--url", service.url, "--token", service.token]
        done = CliRunner().invoke(
            app, ["reduce", f"{folder}/a.zarr", *words, *connection, "-o", f"{seed}.zarr"]
        )
        assert done.exit_code == 0, done.output or done.exception
        results["the command line"] = stored(f"{seed}.zarr")
    for form, result in results.items():
        xr.testing.assert_identical(result, results["plain"])
        assert (result.dtype, result.values.tobytes()) == (
            results["plain"].dtype,
            results["plain"].values.tobytes(),
        ), form


X, ROW, COLUMN = np.arange(9.0).reshape(3, 3), np.array([1.0, 0, 0]), np.array([[1.0], [2], [3]])


@pytest.mark.parametrize(
    ("job", "right"),
    [
        ({"of": "x * row"}, X * ROW),
        ({"of": "sqrt(row) * x"}, ROW * X),
        ({"of": "row + column"}, ROW + COLUMN),
        ({"of": "x if row > 0 else column"}, np.where(ROW > 0, X, COLUMN)),
        ({"of": "x * row * column", "isel": {"1": {"stop": 2}}}, (X * ROW * COLUMN)[:, :2]),
        ({"of": "x * row * column", "isel": {"dim_0": 1}}, (X * ROW * COLUMN)[1]),
        ({"of": "x", "op": "sum", "axis": 0, "weights": "row"}, (X * ROW).sum(0)),
        ({"steps": {"twice": "2 * row", "out": "x + twice"}}, X + 2 * ROW),
        (
            {"steps": {"m": {"of": "x", "op": "mean", "axis": 1}, "out": "x - m"}},
            X - X.mean(1, keepdims=True),
        ),
    ],
)
def test_arrays_without_names_broadcast_as_in_numpy(tmp_path, job, right):
    inputs = {"row": {"data": ROW.tolist()}, "column": {"data": COLUMN.tolist()}}
    outcome = direct.run({"source": {"data": X.tolist()}, "inputs": inputs, **job}, tmp_path)
    np.testing.assert_array_equal(outcome.only, right, strict=True)


@pytest.mark.parametrize("of", [{}, {"of": "x"}])
@pytest.mark.parametrize(("declared", "right"), [({}, np.nan), ({"dims": ["t"]}, 3), ({"missing": []}, 3)])
def test_skipna_follows_the_sources(tmp_path, of, declared, right):
    job = {"source": {"data": [1, "NaN", 2], **declared}, "op": "sum", **of}
    np.testing.assert_equal(direct.run(job, tmp_path).only, right)


def test_axis_numbers_count_what_the_selection_leaves(folder):
    job = {"source": {"uri": "a.zarr", "variable": "bare"}, "op": "max", "isel": {"time": 0}, "axis": 1}
    assert direct.run(job, folder).labelled.dims == ("lat",)


def test_reversed_weights_are_cut_at_the_same_labels(folder):
    job = {"source": "a.zarr", "of": "bare", "op": "mean", "isel": {"lat": 0}}
    reversed_, own = (
        direct.run({**job, "weights": each}, folder).only for each in ({"uri": "area.zarr"}, "area")
    )
    assert reversed_ == own


MAP = inline(X, "yx", x=[10, 20, 30])


@pytest.mark.parametrize(
    ("job", "right"),
    [
        ({"source": MAP, "weights": inline(ROW), "op": "sum", "sel": {"x": [30, 10]}}, (X * ROW).sum()),
        ({"source": MAP, "inputs": {"w": inline(ROW, "x")}, "of": "source * w", "sel": {"x": 10}}, X[:, 0]),
        (
            {
                "inputs": {"a": MAP, "w": inline(ROW[::-1], "x", x=[30, 20, 10])},
                "of": "a * w",
                "isel": {"x": 0},
            },
            X[:, 0],
        ),
    ],
)
def test_a_jobs_selection_takes_the_same_places_of_every_array(tmp_path, job, right):
    np.testing.assert_array_equal(direct.run(job, tmp_path).only, right)


@pytest.mark.parametrize(
    ("job", "words"),
    [
        ({"source": inline(ROW, "x"), "sel": {"x": 1}}, "no coordinate to select by"),
        ({"source": MAP, "weights": inline([1, 2], "x"), "isel": {"x": -1}}, "Give it whole"),
        ({"source": inline(X), "weights": inline([1, 2, 3, 4]), "isel": {"0": {"stop": 3}}}, "has length 3"),
    ],
)
def test_a_selection_never_makes_the_wrong_array_fit(tmp_path, job, words):
    with pytest.raises(TreefoldError, match=words):
        direct.run({**job, "op": "sum"}, tmp_path)


def test_what_a_mask_leaves_missing_is_skipped_by_the_next_step(tmp_path):
    columns = {"of": "x", "op": "mean", "axis": 0, "where": inline([False, True, True])}
    job = {"source": inline(X), "steps": {"columns": columns, "all": {"of": "columns", "op": "mean"}}}
    assert direct.run(job, tmp_path).only == X[:, 1:].mean()


@pytest.mark.parametrize(
    "fields", [{"sel": {"a": 5}}, {"isel": {"a": 0}}, {"weights": {"of": "a"}}, {"of": "square * a"}]
)
def test_a_name_that_two_axes_share_is_refused(tmp_path, fields):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("a", 3)
        file.createVariable("a", "f8", "a")[:] = [5, 6, 7]
        file.createVariable("square", "f8", ("a", "a"))[:] = X
    with pytest.raises(TreefoldError, match="Several axes are named 'a'"):
        direct.run({"source": "a.nc", "of": "square", "op": "sum", **fields}, tmp_path)
