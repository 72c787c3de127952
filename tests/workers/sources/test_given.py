import ml_dtypes
import numpy as np
import pytest

from tests.support.sources import assert_reads, loaded, refused, sample
from treefold_engine.arrays.decoded import read_decoded
from treefold_engine.job.sources import InlineSource, UploadSource
from treefold_workers.sources import open_source
from treefold_workers.storage import Access


def inline(data, dtype=None, **labels):
    return open_source(InlineSource(data=data, dtype=dtype, **labels), Access(()), "source")


@pytest.mark.parametrize(
    ("data", "dtype", "expected"),
    [
        ([[1, 2], [3, 4]], None, np.array([[1, 2], [3, 4]])),
        ([True, False], None, np.array([True, False])),
        ([1, 2.5, "NaN", "-Infinity"], None, np.array([1, 2.5, np.nan, -np.inf])),
        ([2**64 - 1], None, np.array([2**64 - 1], "u8")),
        (3, "Int8", np.array(3, "i1")),
        ([2.0, -(2**63)], "int64", np.array([2, -(2**63)])),
        ([], None, np.array([])),
        ([[], []], "complex64", np.zeros((2, 0), "c8")),
        ([[1, -2], [0, "Infinity"]], "complex64", np.array([1 - 2j, complex(0, np.inf)], "c8")),
        ([1, 2], "complex128", np.array(1 + 2j)),
        ([0.1], "bfloat16", np.array([0.1], ml_dtypes.bfloat16)),
        (["2000-01-31", "NaT"], None, np.array(["2000-01-31", "NaT"], "M8[D]")),
        (["2000-01-31T12:00Z", 5], "datetime64[ns]", np.array(["2000-01-31T12", 5], "M8[ns]")),
        ([3, "NaT"], "timedelta64[s]", np.array([3, "NaT"], "m8[s]")),
    ],
)
def test_inline_values(data, dtype, expected):
    np.testing.assert_array_equal(read_decoded(inline(data, dtype).source)[0], expected, strict=True)


@pytest.mark.parametrize(
    ("data", "dtype", "word"),
    [
        ([[1, 2], [3]], None, "ragged"),
        ([1, [2]], None, "ragged"),
        ([300], "uint8", "300"),
        ([-1], "uint64", "-1"),
        ([1.5], "int32", "1.5"),
        (["NaN"], "int32", "NaN"),
        ([2], "bool", "2"),
        ([2**64], None, str(2**64)),
        ([-1, 2**63], None, str(2**63)),
        ([1e39], "float32", "1e+39"),
        ([10**400], "float64", "too large"),
        (["1.5"], None, "'1.5'"),
        ([None], None, "None"),
        ([{}], "float64", "{}"),
        ([1, 2, 3], "complex64", "[real, imaginary]"),
        (["2000-01-01T12"], "datetime64[D]", "fine enough"),
        (["2500-01-01"], "datetime64[ns]", "range"),
        (["2000-02-30"], "datetime64[D]", "ISO"),
        (["now"], "datetime64[s]", "ISO"),
        ([1], "float", "float64"),
    ],
)
def test_values_that_do_not_fit_are_refused(data, dtype, word):
    with refused("invalid_request", word):
        inline(data, dtype)


def test_nesting_is_bounded():
    data = 1
    for _ in range(33):
        data = [data]
    with refused("too_large", "32"):
        inline(data)
    assert inline(data[0]).shape == (1,) * 32


def test_uploads_with_labels(tmp_path):
    np.save(tmp_path / "values.npy", sample((2, 3)))
    np.save(tmp_path / "names.npy", ["a", "b", "c"])
    access = Access((), uploads={name: str(tmp_path / f"{name}.npy") for name in ("values", "names")})
    coords = {
        "time": {"data": [0, 30], "attrs": {"units": "days since 2000-01-01", "calendar": "360_day"}},
        "site": {"upload": "names"},
        "basin": {"dims": ["site"], "data": ["x", "y", "x"]},
        "issued": {"data": "2001-02-03"},
    }
    variable = open_source(
        UploadSource(upload="values", dims=["time", "site"], coords=coords), access, "source"
    )
    assert_reads(variable.source, sample((2, 3)))
    assert variable.coordinate_names() == list(coords)
    assert [date.month for date in loaded(variable.sibling("time")).values] == [1, 2]
    assert loaded(variable.sibling("site")).values.tolist() == ["a", "b", "c"]
    assert loaded(variable.sibling("basin")).dims == ("site",)
    assert loaded(variable.sibling("issued")).values == np.datetime64("2001-02-03")
    with refused("not_found", "other"):
        open_source(UploadSource(upload="other"), access, "source")
    with refused("unreadable_source", "text"):
        open_source(UploadSource(upload="names"), access, "source")


@pytest.mark.parametrize(
    ("labels", "word"),
    [
        ({"dims": ["x"]}, "(1, 2)"),
        ({"dims": ["x", "x"]}, "its own"),
        ({"coords": {"x": [1]}}, "`dims`"),
        ({"dims": ["x", "y"], "coords": {"y": [1, 2, 3]}}, "3 labels"),
        ({"dims": ["x", "y"], "coords": {"y": ["a", 1]}}, "only strings"),
        ({"dims": ["x", "y"], "coords": {"y": {}}}, "`data` or `upload`"),
    ],
)
def test_labels_must_fit(labels, word):
    with refused("invalid_request", word):
        inline([[1, 2]], **labels)
